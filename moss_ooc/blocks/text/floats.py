"""Correctly rounded conversion of decimal text to float64, for use inside Numba kernels.

Short numbers take one exact multiplication or division (Clinger 1990). The others take the method of
Eisel and Lemire (Lemire 2021), which needs no fallback up to 19 digits (Mushtak and Lemire 2023).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numpy import uint64

_LOWEST_POWER, _HIGHEST_POWER = -342, 308
_EXACT_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
# Without reference counts, passing the text to a helper costs nothing.
kernel: Any = njit(nogil=True, cache=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
intrinsic: Any = extending.intrinsic


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 5**power, as two words. Reciprocals that fit are rounded up, the rest down."""
    five = 5 ** abs(power)
    if power < 0:
        bits = five.bit_length()
        five = 2 ** (bits + 127 if power >= -27 else 2 * bits + 128) // five + 1
    return divmod((five << 128) >> five.bit_length(), 2**64)


_POWERS_OF_FIVE = np.array([_leading_bits(power) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], uint64)


@intrinsic
def _high_product(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(values[0], wide), builder.zext(values[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def _leading_zeros(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctlz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@intrinsic
def _float_of_bits(_: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), emit


@intrinsic
def byte(_: Any, text: Any, at: Any) -> Any:
    """``text[at]`` as a signed integer, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return builder.zext(builder.load(builder.gep(data, [values[1]])), ir.IntType(64))

    return types.int64(text, types.int64), emit


@kernel
def _scaled(digits: Any, power: int) -> float:
    """digits * 10**power for digits > 0, or NaN outside the range of normal floats."""
    if power < _LOWEST_POWER or power > _HIGHEST_POWER:
        return np.nan
    zeros = _leading_zeros(digits)
    digits = digits << uint64(zeros)
    five = _POWERS_OF_FIVE[power - _LOWEST_POWER, 0]
    high, low = _high_product(digits, five), digits * five
    if high & uint64(0x1FF) == uint64(0x1FF):
        carry = _high_product(digits, _POWERS_OF_FIVE[power - _LOWEST_POWER, 1])
        low += carry
        high += uint64(carry > low)
    top = np.int64(high >> uint64(63))
    mantissa = np.int64(high >> uint64(top + 9))
    exponent = ((217706 * power) >> 16) + top - zeros + 1086
    if low <= uint64(1) and -4 <= power <= 23 and mantissa & 3 == 1 and uint64(mantissa << (top + 9)) == high:
        mantissa -= 1  # exactly halfway: round to even
    if exponent <= 0 or exponent >= 2046:
        return np.nan
    # The leading bit, and a carry from rounding, add themselves to the exponent.
    return _float_of_bits(((exponent - 1) << 52) + ((mantissa + 1) >> 1))


@kernel
def read_number(text: np.ndarray, at: int, decimal: int) -> tuple[float, int]:
    """The number that starts at `at` and where it ends, or NaN if none is certain. A line feed has to follow."""
    negative = byte(text, at) == 45
    at += negative | (byte(text, at) == 43)
    digits, power, n_digits, point, inexact = uint64(0), 0, 0, 0, False
    while True:
        digit = byte(text, at) - 48
        if uint64(digit) < uint64(10):
            n_digits += 1
            if digits < uint64(10**18):
                digits = digits * uint64(10) + uint64(digit)
                power -= point
            else:
                inexact |= digit != 0
                power += 1 - point
        elif digit + 48 == decimal and point == 0:
            point = 1
        else:
            break
        at += 1
    if n_digits == 0:
        return np.nan, at
    if byte(text, at) | 32 == 101:
        sign = byte(text, at + 1)
        at += 1 + ((sign == 45) | (sign == 43))
        start, exponent = at, 0
        while 48 <= byte(text, at) <= 57 and at - start < 6:
            exponent = exponent * 10 + byte(text, at) - 48
            at += 1
        if at == start:
            return np.nan, at
        power += -exponent if sign == 45 else exponent
    if digits == uint64(0):
        value = 0.0
    elif digits <= uint64(2**53) and -22 <= power <= 22:
        value = float(np.int64(digits))
        value = value / _EXACT_POWERS_OF_TEN[-power] if power < 0 else value * _EXACT_POWERS_OF_TEN[power]
    else:
        value = _scaled(digits, power)
        if inexact and value != _scaled(digits + uint64(1), power):
            value = np.nan
    return (-value if negative else value), at
