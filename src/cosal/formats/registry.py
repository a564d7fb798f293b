"""This is the one list of the formats that a run can save. It imports none of them, so `--help` can show it."""

KINDS = {
    "maps": "rasters:Maps",
    "masks": "rasters:Masks",
    "classes": "class_pngs:ClassPngs",
    "report": "report:Report",
    "cutouts": "cutouts:Cutouts",
    "instances": "cutouts:InstanceCutouts",
    "alpha": "cutouts:Alpha",
    "overlays": "rasters:Overlays",
    "coco": "coco:Coco",
    "yolo": "yolo:Yolo",
    "labelme": "labelme:LabelMe",
    "csv": "table:Csv",
    "colmap": "colmap:Colmap",
}
DEFAULT_KINDS = ("maps", "masks", "report")
