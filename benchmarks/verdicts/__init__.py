"""How often the presets' verdicts are wrong on sources that the fit never saw."""
