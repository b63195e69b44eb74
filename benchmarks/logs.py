"""The four logs, with their entities and their splits by time."""

from functools import cache
from typing import NamedTuple

import pandas as pd
import suite

import rareboost as rb


class Log(NamedTuple):
    rows: pd.DataFrame  # in order of `time`, with the labels in `rare`
    entities: list[str]
    gap: str
    test_share: float

    @property
    def start(self) -> pd.Timestamp:
        return self.rows["time"].iloc[int(len(self.rows) * (1 - self.test_share))]

    @property
    def train(self) -> pd.DataFrame:
        return self.rows[self.rows["time"] < self.start - pd.Timedelta(self.gap)]

    @property
    def past(self) -> pd.DataFrame:
        return self.rows[self.rows["time"] < self.start]

    @property
    def test(self) -> pd.DataFrame:
        return self.rows[self.rows["time"] >= self.start]


def _bitcoin_otc() -> Log:
    names = ["rater", "rated", "rating", "time"]
    rows = pd.read_csv(suite.DATA / "logs" / "bitcoin_otc.csv.gz", names=names)
    rows["time"], rows["rare"] = pd.to_datetime(rows["time"], unit="s"), rows.pop("rating") <= -5
    return Log(rows, ["rater", "rated"], "1 day", 0.3)


def _ad_clicks() -> Log:
    rows = pd.read_csv(suite.DATA / "logs" / "ad_clicks.csv.gz").drop(columns="attributed_time")
    rows["time"], rows["rare"] = pd.to_datetime(rows.pop("click_time")), rows.pop("is_attributed")
    return Log(rows, ["ip", "app", "channel"], "1h", 0.4)


def _no_show() -> Log:
    rows = pd.read_csv(suite.DATA / "logs" / "no_show.csv.gz").drop(columns="AppointmentID")
    rows["ScheduledDay"] = pd.to_datetime(rows["ScheduledDay"])
    rows["time"], rare = pd.to_datetime(rows.pop("AppointmentDay")), rows.pop("No-show") == "Yes"
    return Log(rows.assign(rare=rare), ["PatientId"], "1 day", 0.3)


def _cards() -> Log:
    rows = pd.DataFrame(rb.datasets.make_card_log().rename({"fraud": "rare"}).to_dict())
    return Log(rows, ["card", "merchant"], "7 days", 0.3)


_LOGS = {make.__name__[1:]: make for make in (_bitcoin_otc, _ad_clicks, _no_show, _cards)}
NAMES = list(_LOGS)


@cache
def load(name: str) -> Log:
    log = _LOGS[name]()
    rows = log.rows.astype({"rare": int}).sort_values("time", kind="stable", ignore_index=True)
    return log._replace(rows=rows)
