"""How far it is on foot from one place to others, and which way."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from crossfix.shared.site import Site
from crossfix.ways.legs import is_clear
from crossfix.ways.roadmap import Roadmap

#: A place joins the roadmap at one of this many nearest nodes.
_NEAREST_NODES = 24
#: Stands for the last node of a walk that needs none, since it is one straight leg.
_STRAIGHT = -1
#: In the tree of nodes, floors are this many times further apart than they are, so that the nearest are on one floor.
_STRETCH = np.array([1, 1, 1e5])


class Ways:
    """A site's roadmap, indoors and out, ready for questions. Places are (place, xyz), on a floor's surface."""

    def __init__(self, site: Site) -> None:
        self._site, roadmap = site, Roadmap(site, np.random.default_rng(0), shortest=True)
        self._nodes_m, self._graph = roadmap.nodes_m, csr_array(roadmap.graph, shape=(len(roadmap.nodes_m),) * 2)
        self._tree = KDTree(self._nodes_m * _STRETCH)

    def walks_m(self, start_m: np.ndarray, goals_m: np.ndarray) -> np.ndarray:
        """Return (goal,) the lengths of the shortest walks from a place (xyz,), or infinity where there is none."""
        return self._arrive(start_m, goals_m, self._spread(start_m)[0])[0]

    def way_m(self, start_m: np.ndarray, goal_m: np.ndarray) -> np.ndarray | None:
        """Return the corners (corner, xyz) of the shortest walk between two places (xyz,), if there is one."""
        to_nodes_m, previous = self._spread(start_m)
        (walk_m,), (node,) = self._arrive(start_m, goal_m[None], to_nodes_m)
        nodes = []
        while 0 <= node < len(self._nodes_m):
            nodes.append(node)
            node = previous[node]
        return np.vstack([start_m, self._nodes_m[nodes[::-1]], goal_m]) if np.isfinite(walk_m) else None

    def _spread(self, start_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (node,) the distance to each node and the one before it, by Dijkstra. The start is a last node."""
        (nodes,), (legs_m,) = self._nearest(start_m[None])
        clear = np.isfinite(legs_m) & self._reaches(np.tile(start_m, (len(nodes), 1)), self._nodes_m[nodes])
        graph, count = self._graph, len(self._nodes_m)
        rows = np.append(graph.data, legs_m[clear]), np.append(graph.indices, nodes[clear])
        graph = csr_array((*rows, np.append(graph.indptr, len(rows[0]))), shape=(count + 1, count + 1))
        to_nodes_m, previous = dijkstra(graph, indices=count, return_predecessors=True)
        return to_nodes_m, previous

    def _arrive(
        self, start_m: np.ndarray, goals_m: np.ndarray, to_nodes_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (goal,) each walk's length and its last node. Last legs are tried in order of that length."""
        walks_m, last = np.full(len(goals_m), np.inf), np.full(len(goals_m), _STRAIGHT)
        level = np.flatnonzero(goals_m[:, 2] == start_m[2])
        straight = level[self._reaches(np.tile(start_m, (len(level), 1)), goals_m[level])]
        walks_m[straight] = np.linalg.norm(goals_m[straight] - start_m, axis=1)
        goals = np.flatnonzero(np.isinf(walks_m))
        nodes, legs_m = self._nearest(goals_m[goals])
        totals_m = to_nodes_m[nodes] + legs_m
        for choice in totals_m.argsort(axis=1).T:
            rows = np.flatnonzero(np.isinf(walks_m[goals]) & np.isfinite(totals_m[np.arange(len(goals)), choice]))
            rows = rows[self._reaches(self._nodes_m[nodes[rows, choice[rows]]], goals_m[goals[rows]])]
            walks_m[goals[rows]], last[goals[rows]] = totals_m[rows, choice[rows]], nodes[rows, choice[rows]]
        return walks_m, last

    def _nearest(self, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes (place, choice) and their distances, which are infinite for those on another level."""
        ranks = range(1, min(_NEAREST_NODES, len(self._nodes_m)) + 1)
        apart_m, nodes = self._tree.query(places_m * _STRETCH, ranks)
        return nodes, np.where(self._nodes_m[nodes, 2] == places_m[:, 2:], apart_m, np.inf)

    def _reaches(self, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        return is_clear(self._site, start_m, end_m, outdoors=True, reaching=True)
