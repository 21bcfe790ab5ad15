from truegap.stats.sample import kish_size as weighted_size  # noqa: F401  # TRANSITIONAL
from truegap.stats.sample import variance_of_mean as variance_of_mean  # TRANSITIONAL
