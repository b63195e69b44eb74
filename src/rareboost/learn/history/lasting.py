"""Withhold from a fit with times the features that would only memorise when things happened."""

from dataclasses import replace

from rareboost.features.feature import Feature
from rareboost.learn.inputs import Inputs
from rareboost.learn.task import Task


def lasting(task: Task, inputs: Inputs) -> Task:
    if not (log := task.features.definitions.schema.log):
        return task
    withheld = {Feature(log.time), Feature(log.time, "month"), *map(Feature, log.entities)}
    return replace(task, features=replace(task.features, withheld=frozenset(withheld)))
