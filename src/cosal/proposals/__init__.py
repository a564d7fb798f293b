"""Saliency proposals: maps from one photo each, made without labels. They expect a long side of about 300."""

from cosal.proposals.deep_cut import deep_cut
from cosal.proposals.gp import gp
from cosal.proposals.mb_plus import mb_plus
from cosal.proposals.milp import milp
from cosal.proposals.mst import mst
from cosal.proposals.rrwr import rrwr

__all__ = ["deep_cut", "gp", "mb_plus", "milp", "mst", "rrwr"]
