"""What every section works with."""

from dataclasses import dataclass

from benchmarking.in_browser import BrowserRuntimes
from benchmarking.isolation import Peer
from benchmarking.kernscope import Kernscope
from benchmarking.language_model import LanguageModel
from benchmarking.quantised import QuantisedWorkload
from benchmarking.recurrent import RecurrentNetwork
from benchmarking.report import Report
from benchmarking.single_nodes import SingleNode
from benchmarking.torch_compile import Compilation
from benchmarking.untuned import Untuned
from benchmarking.workloads import Workload


@dataclass(frozen=True)
class Bench:
    kernscope: Kernscope
    browser: BrowserRuntimes
    ort: Peer
    torch: Peer
    workloads: list[Workload]
    untuned: list[Untuned]
    language_models: list[LanguageModel]
    llamas: list[LanguageModel]
    generating: list[LanguageModel]
    compilations: list[Compilation]
    quantised: list[QuantisedWorkload]
    recurrent: list[RecurrentNetwork]
    attention: list[SingleNode]
    streaming: list[SingleNode]
    report: Report
