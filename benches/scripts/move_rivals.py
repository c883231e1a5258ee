"""The GPU capacity, in thousandths, that two general solvers start on a snapshot within a number of moves."""

from collections import Counter, defaultdict

from ortools.sat.python import cp_model
from rebalancer import ProblemSolver

from instances import WHOLE_MILLI, Shape
from snapshots import Free, Snapshot, accepts

# With fewer, CP-SAT leaves out most of its strategies.
WORKERS = 8
QUEUE = "queue"
# A limit in the dimension's own unit. The binding takes its number, and refuses its name.
ABSOLUTE = 1
# Left alone, Rebalancer spends all its time on the best chain for its first few steps.
MIN_STEPS = 40

# By node, the terms that use its CPU, its memory and each of its GPUs.
Uses = list[defaultdict[str | int, list[cp_model.LinearExprT]]]


def arrivals(
    model: cp_model.CpModel, shape: Shape, most: int, nodes: list[Free], ledgers: list[Uses]
) -> cp_model.LinearExprT:
    """How many jobs of one shape come to these nodes. Counts spare the solver the symmetry of equal jobs."""
    total: cp_model.LinearExprT = 0
    for at, node in enumerate(nodes):
        if node.gpus_for(shape) is None:
            continue
        count = model.new_int_var(0, most, "")
        roomy = [gpu for gpu, milli in enumerate(node.shares_milli) if shape.gpus and milli >= shape.share_milli]
        on_gpus = {gpu: model.new_int_var(0, min(most, WHOLE_MILLI // shape.share_milli), "") for gpu in roomy}
        model.add(sum(on_gpus.values()) == shape.gpus * count)
        for uses in ledgers:
            uses[at]["cpu"].append(shape.cpu_milli * count)
            uses[at]["memory"].append(shape.memory_mib * count)
            for gpu, jobs in on_gpus.items():
                uses[at][gpu].append(shape.share_milli * jobs)
        total += count
    return total


def cp_sat(snapshot: Snapshot, moves: int, limit_s: float) -> float:
    """A job moves only into room that is free before any move, which makes every order of the moves safe."""
    model, free, idle = cp_model.CpModel(), snapshot.free(), Snapshot(snapshot.machines, [], []).free()
    at_end: Uses = [defaultdict(list) for _ in free]
    by_moves: Uses = [defaultdict(list) for _ in free]
    leavers = defaultdict(list)
    for job in snapshot.running:
        leaves, uses = model.new_bool_var(""), at_end[job.node or 0]
        leavers[job.shape].append(leaves)
        uses["cpu"].append(-job.shape.cpu_milli * leaves)
        uses["memory"].append(-job.shape.memory_mib * leaves)
        for gpu in job.gpus:
            uses[gpu].append(-job.shape.share_milli * leaves)
    for shape, flags in leavers.items():
        model.add(arrivals(model, shape, len(flags), free, [at_end, by_moves]) == sum(flags))
    model.add(sum(flag for flags in leavers.values() for flag in flags) <= moves)
    started_milli: cp_model.LinearExprT = 0
    for shape, waiting in Counter(job.shape for job in snapshot.waiting).items():
        started = arrivals(model, shape, waiting, idle, [at_end])
        model.add(started <= waiting)
        started_milli += shape.gpu_milli * started
    for node, *ledgers in zip(free, at_end, by_moves, strict=True):
        for uses in ledgers:
            for what, terms in uses.items():
                host = node.cpu_milli if what == "cpu" else node.memory_mib
                model.add(sum(terms) <= (node.shares_milli[what] if isinstance(what, int) else host))
    model.maximize(started_milli)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = limit_s, WORKERS
    return solver.objective_value if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else 0.0


def rebalancer(snapshot: Snapshot, moves: int, limit_s: float) -> float:
    """A container is a set of one node's GPUs. Its moves need no safe order, which is in its favour."""
    jobs = {f"j{number}": job for number, job in enumerate(snapshot.running + snapshot.waiting)}
    widths = {job.shape.gpus for job in jobs.values()}
    places = {(job.node or 0, job.gpus) for job in snapshot.running}
    for at, machine in enumerate(snapshot.machines):
        for width in widths:
            firsts = range(0, machine.gpus - width + 1, width) if width else [0]
            places.update((at, tuple(range(first, first + width))) for first in firsts)
    containers = {str(place): place for place in sorted(places)}
    assignment: dict[str, list[str]] = {name: [] for name in [*containers, QUEUE]}
    for name, job in jobs.items():
        assignment[QUEUE if job.node is None else str((job.node, job.gpus))].append(name)
    solver = ProblemSolver(service_name="rebalancer", service_scope="moves")
    solver.set_log_level("ERR").set_object_name("job").set_container_name("place").set_assignment(assignment)

    def bound(scope: str, dimension: str, limits: dict[str, float]) -> None:
        limit = {"type": ABSOLUTE, "globalLimit": 0, "scopeItemLimits": limits}
        spec = {"name": f"{scope} {dimension}", "scope": scope, "dimension": dimension, "limit": limit}
        solver.add_constraint({"capacitySpec": spec})

    for amount in ("cpu_milli", "memory_mib", "share_milli", "gpu_milli"):
        solver.add_object_dimension(amount, {name: getattr(job.shape, amount) for name, job in jobs.items()})
    solver.add_scope("node", {name: str(place[0]) for name, place in containers.items()})
    for amount in ("cpu_milli", "memory_mib"):
        bound("node", amount, {str(at): getattr(machine, amount) for at, machine in enumerate(snapshot.machines)})
    for gpu in range(max(machine.gpus for machine in snapshot.machines)):
        scope = {name: str(place[0]) for name, place in containers.items() if gpu in place[1]}
        solver.add_scope(f"gpu{gpu}", scope)
        bound(f"gpu{gpu}", "share_milli", dict.fromkeys(scope.values(), WHOLE_MILLI))
    for kind, shape in {f"{job.shape.gpus} of {job.shape.models}": job.shape for job in jobs.values()}.items():
        is_alike = {
            name: (job.shape.gpus, job.shape.models) == (shape.gpus, shape.models) for name, job in jobs.items()
        }
        solver.add_object_dimension(kind, {name: 1 for name in jobs if is_alike[name]})
        wide = (name for name, place in containers.items() if len(place[1]) == shape.gpus)
        suited = [name for name in wide if accepts(shape, snapshot.machines[containers[name][0]])]
        bound("place", kind, dict.fromkeys([*suited, QUEUE], len(jobs)))
    running = [name for name, job in jobs.items() if job.node is not None]
    solver.add_object_dimension("running", dict.fromkeys(running, 1)).add_partition("movers", {"all": running})
    bound("place", "running", dict.fromkeys(containers, len(jobs)))
    limit = {"type": ABSOLUTE, "globalLimit": moves}
    solver.add_constraint({"groupMoveLimitSpec": {"name": "moves", "partitionName": "movers", "limit": limit}})
    solver.add_goal({"toFreeSpec": {"name": "start", "containers": [QUEUE], "dimension": "gpu_milli"}})
    # In an end chain a waiting job takes the place of one that moves on.
    kinds: list[dict[str, dict]] = [{f"{kind}MoveTypeSpec": {}} for kind in ("singleFast", "singleEndChain")]
    search = {"moveTypeList": kinds, "solveTime": int(limit_s), "timePerMove": limit_s / MIN_STEPS}
    solver.add_solver({"localSearchSolverSpec": search})
    ends = solver.solve()["assignment"]
    return sum(job.shape.gpu_milli for name, job in jobs.items() if job.node is None and ends[name] != QUEUE)
