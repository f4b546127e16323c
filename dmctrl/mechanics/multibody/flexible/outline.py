"""A few lines between a mesh's nodes, to draw it by."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from dmctrl.core.types import Array, Indices
from dmctrl.mechanics.multibody.flexible.mesh import Mesh

MAX_LINES = 300
_EDGES_AT_ONCE = 10_000
_FLAT = -0.7  # the cosine of the widest angle between two faces that still meet in a crease
_MOST_LINKS = 12


def outline(mesh: Mesh) -> Indices:
    """Pairs of nodes: a frame's members, a sheet's border, or a solid's creases."""
    pairs, lengths = np.column_stack(mesh.edges[:2]), np.linalg.norm(mesh.chords, axis=1)
    graph = mesh.adjacency(lengths + 1e-9 * mesh.size)
    chunks = np.split(pairs, range(_EDGES_AT_ONCE, len(pairs), _EDGES_AT_ONCE))
    lines = np.concatenate([chunk[_is_crease(mesh.places, graph, chunk)] for chunk in chunks])
    return _thinned(mesh.places, np.concatenate([lines, _links(graph, lines)]))


def _is_crease(places: Array, graph: sparse.csr_array, pairs: Indices) -> NDArray[np.bool_]:
    """Seen along such an edge, the nodes that neighbour both its ends lie within a wedge."""
    edge, node = (graph[pairs[:, 0]] * graph[pairs[:, 1]]).tocoo().coords
    start, is_crease = places[pairs[edge, 0]], np.ones(len(pairs), bool)
    chord, arm = places[pairs[edge, 1]] - start, places[node] - start
    aside = arm * (chord**2).sum(axis=1, keepdims=True) - chord * (arm * chord).sum(axis=1, keepdims=True)
    distance = np.linalg.norm(aside, axis=1)
    is_aside = distance > 1e-3 * (chord**2).sum(axis=1) * np.linalg.norm(arm, axis=1)
    edge, aside = edge[is_aside], aside[is_aside] / distance[is_aside, None]
    if len(edge):
        edges, starts, group = np.unique(edge, return_index=True, return_inverse=True)
        furthest = starts
        # The direction furthest from any is one side of the wedge, and the furthest from that is the other.
        for _ in range(2):
            cosines = (aside * aside[furthest][group]).sum(axis=1)
            least = np.minimum.reduceat(cosines, starts)
            furthest = np.maximum.reduceat(np.where(cosines == least[group], np.arange(len(edge)), 0), starts)
        mean = np.add.reduceat(aside, starts)
        opposed = np.minimum.reduceat((aside * mean[group]).sum(axis=1), starts)
        is_surrounded = opposed < -0.5 * np.linalg.norm(mean, axis=1)
        is_crease[edges] = (least > _FLAT) & ~is_surrounded
    return is_crease


def _links(graph: sparse.csr_array, lines: Indices) -> Indices:
    """Paths that reach what is far from every crease, or join separate ones, such as the two rims of a shaft."""
    creases = sparse.csr_array((np.ones(len(lines)), lines.T), shape=graph.shape)
    labels = connected_components(creases, directed=False)[1]
    root = int(lines[0, 0]) if len(lines) else int(dijkstra(graph, indices=0).argmax())
    distances, previous = dijkstra(graph, indices=root, return_predecessors=True)
    is_drawn, links = labels == labels[root], []
    for _ in range(_MOST_LINKS):
        gaps = dijkstra(graph, indices=np.flatnonzero(is_drawn), min_only=True)
        if gaps.max() < distances.max() / 2:
            break
        node = int(gaps.argmax())
        reached = labels == labels[node]
        while not is_drawn[node]:
            links.append((node, previous[node]))
            reached[node], node = True, previous[node]
        is_drawn |= reached
    return np.array(links, np.intp).reshape(-1, 2)


def _thinned(places: Array, lines: Indices) -> Indices:
    """Nodes in one cell of an ever coarser grid merge into the outermost of them."""
    nodes, ends = np.unique(lines, return_inverse=True)
    extents = np.ptp(places, axis=0)
    scaled = (places[nodes] - places.min(axis=0)) / np.maximum(extents, 1e-6 * extents.max())
    order, cells = np.argsort(-np.abs(scaled - 0.5).sum(axis=1).round(6), kind="stable"), float(MAX_LINES)
    while len(lines) > MAX_LINES:
        cells *= 0.8
        _, first, cell = np.unique((scaled[order] * cells).astype(int), axis=0, return_index=True, return_inverse=True)
        merged = np.empty_like(nodes)
        merged[order] = nodes[order[first[cell.ravel()]]]
        lines = np.unique(np.sort(merged[ends.reshape(-1, 2)], axis=1), axis=0)
        lines = lines[lines[:, 0] != lines[:, 1]]
    return lines
