"""From metrics to a verdict: threshold files, limits, waivers and baselines."""
