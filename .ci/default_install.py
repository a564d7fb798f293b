"""Use cosal as a newcomer would, in an empty folder and an environment with the default install alone."""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

FORBIDDEN = "matplotlib", "numba", "onnx", "ray", "scipy", "skimage", "sklearn", "torch", "transformers"
LARGEST_MEGABYTES = 550
COSAL = Path(sys.executable).with_name("cosal")
PHOTOS, TRUTH = "cosal-demo/photos", "cosal-demo/truth"


def cosal(*arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([COSAL, *arguments], capture_output=True, text=True)
    assert done.returncode == status, f"cosal {' '.join(arguments)} ended with {done.returncode}:\n{done.stderr}"
    return done


def check_environment() -> None:
    assert not (present := list(filter(find_spec, FORBIDDEN))), f"the default install has {present}"
    megabytes = sum(path.lstat().st_blocks for path in Path(sys.prefix).rglob("*")) * 512 / 1e6
    print(f"The default install takes {megabytes:.0f} MB.")
    assert megabytes <= LARGEST_MEGABYTES


def check_commands() -> None:
    cosal("demo")
    cosal("run", PHOTOS, "-o", "out", "--quality", "best")
    cosal("export", "out", "--save", "coco,yolo,cutouts")
    assert len(json.loads(Path("out/coco.json").read_text())["annotations"]) >= 6
    assert json.loads(cosal("eval", "out", TRUTH, "--json").stdout)["jaccard"] > 0.9


def check_click() -> None:
    with subprocess.Popen([COSAL, "review", "out", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            root, token = server.stdout.readline().strip().split("?")

            def call(path: str, body: object = None) -> Any:
                content = json.dumps(body).encode() if body else None
                request = Request(f"{root}api/{path}?{token}", content, {"Content-Type": "application/json"})
                return json.load(build_opener(ProxyHandler({})).open(request, timeout=300))

            call("photos/0/open", {"next": []})
            while not (state := call("photos/0/ready"))["has_sam"]:
                assert not state["trouble"], state["trouble"]
                time.sleep(0.2)
            version = call("run")["photos"][0]["version"]
            card = call("photos/0/edit", {"version": version, "action": "pick", "mode": "only", "points": [[0.5, 0.5]]})
            assert card["version"] != version
        finally:
            server.terminate()


def check_missing_extras() -> None:
    for extra, option in (("gpu", "--device=cuda"), ("papers", "--method=saef"), ("cluster", "--cluster=auto")):
        [line] = cosal("run", PHOTOS, "-o", "refused", option, status=2).stderr.splitlines()
        assert "pip install" in line and f"[{extra}]" in line, line
        assert not Path("refused").exists()


if __name__ == "__main__":
    check_environment()
    check_commands()
    check_click()
    check_missing_extras()
