from setuptools import setup

setup(
    name="dmctrl_ros",
    version="0.1.0",
    packages=[],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/dmctrl_ros"]),
        ("share/dmctrl_ros", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["node = dmctrl.ros.__main__:main"]},
)
