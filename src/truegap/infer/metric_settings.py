"""TRANSITIONAL."""

from typing import Any

from truegap.core import metric_settings as new
from truegap.core.metric_settings import MetricOverrides, MetricSettings
from truegap.core.options import ReadOptions

Told = MetricOverrides  # TRANSITIONAL


def told_of(options: ReadOptions, name: str, main: bool) -> MetricOverrides:  # TRANSITIONAL
    return MetricSettings.parse(options).of(name, main)


def with_setting(options: Any, name: str, values: Any) -> Any:  # TRANSITIONAL
    return new.with_setting(options.get("metrics") or {}, name, values)


without_directions = new.without_directions  # TRANSITIONAL
