"""Saliency proposals: maps from one photo each, made without labels. They expect a long side of about 300."""

from cosal.proposals.attention import attention
from cosal.proposals.gp import gp
from cosal.proposals.mb_plus import mb_plus
from cosal.proposals.milp import milp
from cosal.proposals.mst import mst
from cosal.proposals.rrwr import rrwr

__all__ = ["attention", "gp", "mb_plus", "milp", "mst", "rrwr"]
