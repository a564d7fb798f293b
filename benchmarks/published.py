"""These figures are from Tables I, VII and VIII of the SAEF paper (Tsai, Hsu, Lin, Qian and Chuang), on iCoseg."""

# AP, paper F, S, Jaccard, pixel accuracy and CorLoc, as far as the paper gives them.
ICOSEG = {
    "rrwr": (0.799, 0.778, 0.702),
    "gp": (0.782, 0.750, 0.720),
    "mb_plus": (0.787, 0.771, 0.727),
    "mst": (0.802, 0.766, 0.729),
    "milp": (0.818, 0.788, 0.751),
    "SVFSal": (0.838, 0.806, 0.827),
    "cbcs": (0.797, 0.741, 0.658, 0.57, 0.867, 0.579),
    "sacs": (0.857, 0.805, 0.778, 0.70, 0.908, 0.761),
    "CSSCF": (0.860, 0.793, 0.769, 0.72, 0.919),
    "CoDW": (0.877, 0.799, 0.750, 0.68, 0.895, 0.727),
    "SP-MIL": (0.875, 0.814, 0.772, 0.67, 0.879, 0.706),
    "ddt": (None, None, None, None, None, 0.304),
    "dff": (None, None, None, None, None, 0.408),
    "saef": (0.856, 0.797, 0.781),
    "saef-stcnn": (0.902, 0.845, 0.822, 0.75, 0.931, 0.828),
}
