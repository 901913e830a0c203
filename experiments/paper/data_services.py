"""The experiments of Abbasi et al. 2009."""

from collections.abc import Callable
from pathlib import Path

from dartio_analysis.grouping import grouped
from dartio_analysis.tradeoffs import Plot, PlotSet, Point
from dartio_testbed.simulation.points import Run

from .experiment import Claim, Experiment, Simulated, curve, sweep
from .quantities import communicate_slowdown_pct, slowdown_pct, sync_slowdown_pct

_SCENARIO = Path(__file__).parent / "scenarios/gtc-xt5.yaml"
_CORES = (16_384, 65_536, 114_688)
_CORES_PER_SERVER = 512
_CHIMERA_OVERHEAD_PCT = {512: 0.0221, 1024: 0.0248, 2048: 0.0741, 4096: 0.142, 8192: 0.144}
_MANAGED, _UNMANAGED = "phase-aware, one pull at a time", "unmanaged"
_PULLS = {_MANAGED: ["staging.phase_aware=true", "staging.max_pulls=1"], _UNMANAGED: []}

Figure = Callable[[Run], float]


def _by_pulls(runs: list[Run]) -> dict[str, list[Run]]:
    """Each list goes from the smallest run to the largest."""
    return grouped(
        runs, lambda run: _MANAGED if run.point.scenario.staging.phase_aware else _UNMANAGED
    )


def _slowdown_growth(runs: list[Run]) -> float:
    managed = _by_pulls(runs)[_MANAGED]
    return slowdown_pct(managed[-1]) / slowdown_pct(managed[0])


def _excess(figure: Figure, of: str, over: str) -> Callable[[list[Run]], float]:
    return lambda runs: figure(_by_pulls(runs)[of][-1]) - figure(_by_pulls(runs)[over][-1])


def _worst_share_pct(runs: list[Run]) -> float:
    return max(100 * slowdown_pct(r) / sync_slowdown_pct(r) for r in _by_pulls(runs)[_MANAGED])


def _worst_wait_s(run: Run) -> float:
    return run.summary.wait_max_s


def _cores(run: Run) -> float:
    return run.summary.clients


def _draw(runs: list[Run]) -> PlotSet:
    def plot(label: str, figure: Figure, *, synchronous: bool = False) -> Plot:
        curves = {pulls: curve(these, _cores, figure) for pulls, these in _by_pulls(runs).items()}
        if synchronous:
            curves["synchronous"] = curve(_by_pulls(runs)[_MANAGED], _cores, sync_slowdown_pct)
        return Plot("Cores", label, curves)

    return PlotSet(
        "GTC on the Cray XT5, simulated with assumed sizes and rates",
        "Slowdown includes the last drain. The synchronous figure is a run of direct writes.",
        [
            plot("Slowdown (%)", slowdown_pct, synchronous=True),
            plot("Communication slowdown (%)", communicate_slowdown_pct),
            plot("Wait, worst client (s)", _worst_wait_s),
            plot("Last drain, mean client (s)", lambda run: run.summary.drain_s),
        ],
    )


GTC_XT5 = Experiment(
    "gtc-xt5",
    "GTC, 16k to 112k cores",
    "Abbasi et al. 2009, IV-B",
    "A restart file every 10 steps from 16,384 to 114,688 cores, 8 a node, pulled with and without "
    "regard to the application's communication.",
    Simulated(
        *(
            sweep(_SCENARIO, f"clients={n}", f"staging.servers={n // _CORES_PER_SERVER}", *pulls)
            for n in _CORES
            for pulls in _PULLS.values()
        )
    ),
    [
        Claim(
            "Growth of staged slowdown, 16k to 112k",
            "under 1% to 18.1%",
            _slowdown_growth,
            " x",
            least=1.5,
        ),
        Claim(
            "Staged slowdown over synchronous, at worst",
            "well below",
            _worst_share_pct,
            "%",
            most=50,
        ),
        Claim(
            "Communication slowdown that phase-aware pulls save",
            "much",
            _excess(communicate_slowdown_pct, of=_UNMANAGED, over=_MANAGED),
            " pp",
            least=1,
        ),
        Claim(
            "Wait that they add for the worst client",
            "over 90 s against 2 s",
            _excess(_worst_wait_s, of=_MANAGED, over=_UNMANAGED),
            " s",
            least=1,
        ),
    ],
    [
        "The paper gives no sizes, times or rates, so only directions are judged, and the last two "
        "on 114,688 cores.",
        "Taken from the thesis: 40 MB a core, steps of 8 s, and its Jaguar. Assumed: a server for "
        "512 cores, all servers side by side, a ring of 1 GB and a barrier in each step, and a "
        "file system of 67.2 GB/s, which is 100 MB/s for each of the paper's 672 storage targets. "
        "25 of the 100 steps are run.",
        "The paper's synchronous slowdown grows from 15.5% to 42.5%. Here it is bound to grow, "
        "since the file system has a fixed rate, so that is not judged.",
        "Most of the staged slowdown on 114,688 cores is the last drain, which weighs more in so "
        "short a run. That file system takes 68 s for a restart file, and there are 89 s between "
        "two, so these assumptions leave no client cause to block.",
    ],
    _draw,
)


def _derive_lag_s(run: Run) -> float:
    assert run.summary.derive_lag_s is not None
    return run.summary.derive_lag_s


def _lag_under(most_s: float, quantity: str, published: str) -> Claim[list[Run]]:
    return Claim(quantity, published, lambda runs: _derive_lag_s(runs[-1]), " s", most=most_s)


def _visible_overhead(cores: int, least: float, most: float) -> Claim[list[Run]]:
    quantity, published = f"Visible overhead, {cores:,} cores", f"{_CHIMERA_OVERHEAD_PCT[cores]}%"
    place = list(_CHIMERA_OVERHEAD_PCT).index(cores)
    return Claim(quantity, published, lambda runs: slowdown_pct(runs[place]), "%", least, most)


def _draw_chimera(runs: list[Run]) -> PlotSet:
    published = [Point(n, f"{n:,}", pct, False) for n, pct in _CHIMERA_OVERHEAD_PCT.items()]
    overhead = {"simulated": curve(runs, _cores, slowdown_pct), "published": published}
    return PlotSet(
        "CHIMERA on the Cray XT4, simulated with assumed rates",
        "Visible overhead is the time blocked in output and in the last drain.",
        [
            Plot("Cores", "Visible overhead (%)", overhead),
            Plot("Cores", "Commit to HDF5 file (s)", {"": curve(runs, _cores, _derive_lag_s)}),
        ],
    )


CHIMERA = Experiment(
    "chimera",
    "CHIMERA",
    "Abbasi et al. 2009, IV-B and IV-C",
    "930 KB from each of 512 to 8,192 cores every 50 of 400 steps, through a server for each 512, "
    "and assembled into one HDF5 file.",
    Simulated(
        *(
            sweep("chimera", f"clients={n}", f"staging.servers={n // _CORES_PER_SERVER}")
            for n in _CHIMERA_OVERHEAD_PCT
        )
    ),
    [
        _visible_overhead(512, 0.00221, 0.221),
        _visible_overhead(8192, 0.0144, 1.44),
        Claim(
            "Its growth, 512 to 8,192 cores",
            "6.5 x",
            lambda runs: slowdown_pct(runs[-1]) / slowdown_pct(runs[0]),
            " x",
            least=2,
        ),
        _lag_under(20, "Commit to HDF5 file, 8,192 cores", "under 20 s"),
        _lag_under(400, "The same, against the time between restart files", "well within 400 s"),
    ],
    [
        "The paper gives no rates, so the overheads are judged to a factor of ten either way. "
        "Nothing is fitted to them.",
        "Taken from the thesis: its Jaguar. Assumed: uplinks as fast as a node, a file system of "
        "100 MB/s for each of the paper's 672 storage targets, buffers that hold one restart "
        "file, and an HDF5 writer as fast as one storage target.",
        "The paper's servers write each HDF5 file together, and its 20 s start at the first "
        "request. In dartio one process writes it, after the commits. The paper's clients end "
        "once their data is pulled, and these once it is committed.",
        "The paper's 7% to 38% for parallel HDF5 are not judged: the model has no HDF5 library.",
    ],
    _draw_chimera,
)
