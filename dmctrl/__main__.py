from dmctrl.cli.main import main

main()
