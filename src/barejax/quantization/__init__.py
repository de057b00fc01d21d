"""Post-training quantisation: a JAX function in floats to one that computes in int8.

`tracing` and `constants` give blocks whose weights are constants. `planning` groups their
operations into `layers` and `products`, `calibration` chooses each array's grid from runs on the
`samples`, and `rewriting` puts the layers in place. `conversion` takes those steps in turn.
"""
