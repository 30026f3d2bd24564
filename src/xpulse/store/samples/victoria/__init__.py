"""Samples in VictoriaMetrics, behind the local head."""
