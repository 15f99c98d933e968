"""How right `watch` is.

tracks       HOTA and IDF1 beside the `trackers` package, on pets09's detections and on YOLO26n's of mot16_09
counts       counts, dwell and distances from the pets09 video with --model, against the true tracks
cameras      IDF1 across WILDTRACK's seven cameras
appearance   rank-1 across cameras, and the handover's choices, on the people of Market-1501 that were not tuned on
falls        hits and false alarms with --model, on the clips whose names start with --subject
"""

from __future__ import annotations

import argparse
import csv
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import wildtrack
from common import parser, peer_python, tracking_peers

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.media.pictures import read_picture
from lowhawk.metrics.tracking import score_tracks
from lowhawk.people.ground import Ground
from lowhawk.tracking.appearance import describe
from lowhawk.tracking.assignment import pair_up
from lowhawk.tracking.departures import Departures

PETS_FPS, TAUGHT_FRAMES, TUNING_PEOPLE, TUNING_INSTANTS = 7, 400, 100, 200


def tracks(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    data, figures = args.shared / "data", {}
    options = {"classes": ["person"], "min_score": 0.01}
    lowhawk.detect(
        data / "mot16_09/video.mp4", args.shared / "peers/yolo26n_int8.tflite", scratch / "y.json", **options
    )
    lowhawk.convert(scratch / "y.json", to="mot", out=scratch / "yolo")
    (scene := scratch / "scene.toml").touch()
    for name, boxes, fps in (
        ("pets09", data / "pets09/det.txt", PETS_FPS),
        ("mot16_09", scratch / "yolo/video.txt", 30),
    ):
        (folder := scratch / name).mkdir()
        subprocess.run([*tracking_peers(args), "track", boxes, str(fps), folder], check=True)
        lowhawk.watch(scene=scene, detections=boxes, fps=fps, tracks=folder / "lowhawk.txt")
        video = next((data / name).glob("video.*"))
        lowhawk.watch(video, scene=scene, detections=boxes, fps=fps, tracks=folder / "lowhawk with the video.txt")
        scores = {own.stem: lowhawk.evaluate(data / name / "gt.txt", own, protocol="mot") for own in folder.iterdir()}
        keys = "hota", "idf1", "mota", "tracks"
        figures[name] = {key: str([round(getattr(own, key), 3) for key in keys]) for key, own in sorted(scores.items())}
    return figures


def counts(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    """The unseen part is what a student of the first part never saw."""
    folder, out = args.shared / "data/pets09", scratch / "tracks.txt"
    lowhawk.watch(folder / "video.avi", scene=folder / "scene.toml", model=args.model, fps=PETS_FPS, tracks=out)
    truth, found, figures = np.loadtxt(folder / "gt.txt", delimiter=","), np.loadtxt(out, delimiter=","), {}
    for part, first, least in (("whole", 0, 0), ("without flagged rows", 0, 1e-9), ("unseen", TAUGHT_FRAMES, 0)):
        sides, runs = [own[(own[:, 0] > first) & (own[:, 6] >= least)] for own in (truth, found)], []
        for name, rows in zip(("true.txt", "found.txt"), sides, strict=True):
            np.savetxt(scratch / name, rows[:, :7], "%.8g", ",")
            runs.append(lowhawk.watch(scene=folder / "scene.toml", detections=scratch / name, fps=PETS_FPS))
        pairs = [(own[way], runs[1].lines[name][way]) for name, own in runs[0].lines.items() for way in own]
        dwells = {
            name: (runs[1].zones[name].mean_seconds or 0) / own.mean_seconds - 1 for name, own in runs[0].zones.items()
        }
        score = lowhawk.evaluate(scratch / "true.txt", scratch / "found.txt", protocol="mot")
        figures[part] = {
            "crossings": sum(true for true, _ in pairs),
            "count_errors": sum(abs(true - own) for true, own in pairs),
            "dwell_error": np.mean(np.abs(list(dwells.values()))),
            "by_zone": dwells,
            "median_distance_error": _distance_error(truth, *sides),
            "hota_idf1": (score.hota, score.idf1),
        }
    return figures


def _distance_error(survey: np.ndarray, truth: np.ndarray, found: np.ndarray) -> float:
    """Over all pairs of people, against the true metres. The ground points are eight true feet around the scene."""
    feet = survey[:, 2:4] + survey[:, 4:6] * (0.5, 1)
    rim = list({int((feet @ (np.cos(turn), np.sin(turn))).argmax()) for turn in np.arange(8) * np.pi / 4})
    ground, errors = Ground(feet[rim], survey[rim, 7:9]), []
    for frame in np.unique(truth[:, 0]):
        true, own = (side[side[:, 0] == frame] for side in (truth, found))
        corners = [np.hstack((side[:, 2:4], side[:, 2:4] + side[:, 4:6])) for side in (true, own)]
        rows, columns = pair_up(0.5 - paired_iou(corners[0][:, None], corners[1]))
        places = true[rows, 7:9] @ (1, 1j), ground.metres(own[columns, 2:4] + own[columns, 4:6] * (0.5, 1)) @ (1, 1j)
        gaps = [[abs(a - b) for a, b in itertools.combinations(side, 2)] for side in places]
        errors += np.abs(np.subtract(*gaps)).tolist()
    return float(np.median(errors))


def cameras(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    folder, figures = args.shared / "data/wildtrack", {}
    for part, instants in (("not tuned on", slice(TUNING_INSTANTS, None)), ("all", slice(None))):
        truth = wildtrack.true_boxes(folder, instants)
        lowhawk.watch(scene=wildtrack.write_scene(folder, truth, 0, scratch), tracks=scratch / "out")
        tables = [np.loadtxt(scratch / f"out/{name}.txt", delimiter=",") for name in wildtrack.CAMERAS]
        found, numbers = np.concatenate(tables), np.repeat(np.arange(len(tables)), list(map(len, tables)))
        true = lowhawk.Objects.of(xyxy=truth[:, 3:7], pictures=1000 * truth[:, 0] + truth[:, 1])
        own = lowhawk.Objects.of(xywh=found[:, 2:6] - (1, 1, 0, 0), pictures=1000 * numbers + found[:, 0])
        score = score_tracks(true.replace(tracks=truth[:, 2]), own.replace(tracks=found[:, 1]))
        figures[part] = {"idf1": score.idf1, "people": score.true_tracks, "ids": score.tracks}
    return figures


def appearance(args: argparse.Namespace, _: Path) -> dict[str, object]:
    """In a trial someone arrives with all their crops from one camera, and five have just left another."""
    files = sorted((args.shared / "data/market1501").glob("*.jpg"))
    everyone = sorted({file.name[:4] for file in files})
    chosen = everyone[:TUNING_PEOPLE] if args.subject == "s1" else everyone[TUNING_PEOPLE:]
    files = [file for file in files if file.name[:4] in chosen]
    people, views = (np.array([file.name[part] for file in files]) for part in (slice(4), 6))
    looks = np.concatenate([describe(read_picture(file), np.array([[0.0, 0, 64, 128]])) for file in files])
    is_other = views[:, None] != views
    is_hit = people[np.where(is_other, looks @ looks.T, -1).argmax(1)] == people
    rank_1 = is_hit[((people[:, None] == people) & is_other).any(1)].mean()
    means = {key: looks[(people == key[0]) & (views == key[1])].sum(0) for key in zip(people, views, strict=True)}
    means = {key: own / np.linalg.norm(own) for key, own in means.items()}
    rng, outcomes = np.random.default_rng(0), {True: [], False: []}
    for (person, left), (same, arrived) in itertools.permutations(means, 2):
        for is_known in (True, False) if person == same else ():
            others = rng.permutation([key[0] for key in means if key[1] == left and key[0] != person])[: 5 - is_known]
            departures = Departures({("a", "b"): (1, 9)})
            for own in [*others, *[person] * is_known]:
                departures.note(int(own), "a", 0, means[own, left])
            claimed = departures.claim("b", 5, means[person, arrived])
            outcomes[is_known].append("new" if claimed is None else "right" if claimed == int(person) else "wrong")
    shares = {key: {own: np.mean(np.equal(found, own)) for own in set(found)} for key, found in outcomes.items()}
    return {"crops": len(files), "rank_1": rank_1, "one of the five": shares[True], "a stranger": shares[False]}


def falls(args: argparse.Namespace, scratch: Path) -> dict[str, object]:
    (scene := scratch / "scene.toml").write_text("[falls]")
    folder, figures = args.shared / "data/falls", {}
    for row in csv.DictReader((folder / "falls.csv").read_text().splitlines()):
        if (name := row["file_name"]).startswith(args.subject):
            alerts = lowhawk.watch(folder / name, scene=scene, model=args.model).alerts
            figures[name] = (
                f"true start {row['fall_starts_s'] or None}, alerts {[round(own.time, 1) for own in alerts]}"
            )
    return figures


def main() -> None:
    jobs = {job.__name__: job for job in (tracks, counts, cameras, appearance, falls)}
    options = peer_python(parser(__doc__))
    options.add_argument("job", choices=jobs)
    options.add_argument("--model", default="build/student.onnx")
    options.add_argument("--subject", default="s3", help="s1 takes the tuning clips, and the tuning people")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(jobs[args.job](args, Path(scratch)), indent=1))


if __name__ == "__main__":
    main()
