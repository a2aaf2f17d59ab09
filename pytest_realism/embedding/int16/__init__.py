"""The default encoders with 16-bit integer products, for CPUs whose best instructions are AVX2.

Such a CPU multiplies twice as many 16-bit integers as floats at a time. That is as quick as int8
on it, and errs less than bfloat16. Neither torch nor ONNX Runtime has these products.
"""
