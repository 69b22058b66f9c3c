"""The US National Inpatient Sample (NIS): a reader, a simulator, and ICD-9 codes."""

from .codes import code_table
from .nhds import read_nhds
from .records import Records, load
from .simulator import simulate
from .store import convert

__all__ = ["Records", "code_table", "convert", "load", "read_nhds", "simulate"]
