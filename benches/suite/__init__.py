"""The parts of `benches/run`, and the fakes that they share."""
