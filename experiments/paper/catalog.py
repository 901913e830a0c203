"""Every row of the report, in order, and the papers that they come from."""

from typing import Any

from dartio_testbed.errors import InputError
from dartio_testbed.scenario.fields import nearest
from dartio_testbed.simulation.points import Sweep

from . import data_services, studies, thesis, transport, wide_area
from .experiment import Experiment, Simulated

PUBLISHED: list[Experiment[Any]] = [
    transport.TRANSFER_RATE,
    thesis.OVERLAP,
    thesis.GTC_1024,
    thesis.GTC_2048,
    thesis.XGC_REMOTE,
    thesis.XGC_LUSTRE,
    thesis.GTC_BUFFERED,
    data_services.CHIMERA,
    data_services.GTC_XT5,
    transport.SERVER_PULL,
    wide_area.ROUTE_CHOICE,
    wide_area.FILE_OVER_WAN,
]
STUDIES = [studies.GTC.experiment, studies.XGC.experiment]

REFERENCES = {
    "Docan 2008": "C. Docan. Asynchronous Data Transfers on Large Scale HPC Systems with "
    "Experiments on the Cray XT3/XT4. MSc thesis, Rutgers University, May 2008.",
    "Docan et al. 2007": "C. Docan, M. Parashar and S. Klasky. High Speed Asynchronous Data "
    "Transfers on the Cray XT3. Cray User Group Conference, 2007.",
    "Abbasi et al. 2009": "H. Abbasi, J. Lofstead, F. Zheng, S. Klasky, K. Schwan and M. Wolf. "
    "Extending I/O through High Performance Data Services. IEEE Cluster, 2009.",
    "Oldfield et al. 2006": "R. A. Oldfield, P. Widener, A. B. Maccabe, L. Ward and "
    "T. Kordenbrock. Efficient Data-Movement for Lightweight I/O. 2006.",
    "Vallée et al. 2013": "G. Vallée, S. Atchley, Y. Kim and G. Shipman. End-to-End Data Movement "
    "Using MPI-IO Over Routed Terabits Infrastructures. NDM '13, doi:10.1145/2534695.2534705.",
}


def chosen(only: str = "") -> list[Experiment[Any]]:
    """Those of a comma-separated list of names, or else all."""
    known = {row.name: row for row in [*PUBLISHED, *STUDIES]}
    names = only.lower().replace(",", " ").split()
    for name in names:
        if name not in known:
            raise InputError(f"only={name}: is not an experiment; {nearest(name, known)}")
    return [row for name, row in known.items() if name in names or not names]


def sweeps() -> list[Sweep]:
    evidence = [experiment.evidence for experiment in chosen()]
    return [sweep for each in evidence if isinstance(each, Simulated) for sweep in each.sweeps]
