// exp(i x) for real or complex x, without branches, so that it runs on lanes.
#include "complex.h"

constexpr double PI = 3.141592653589793;
constexpr double PI_REMAINDER = 1.2246467991473532e-16;

template <int N> constexpr double INVERSE_FACTORIAL = INVERSE_FACTORIAL<N - 1> / N;
template <> constexpr double INVERSE_FACTORIAL<0> = 1;

// 1/N! - s/(N+2)! + s^2/(N+4)! - ..., which is cos x for N = 0 and sin x / x for N = 1, where s = x^2.
template <int N, int TERMS, class Number> INLINE Number alternating_series(Number s) {
  if constexpr (TERMS == 1) return constant<Number>(INVERSE_FACTORIAL<N>);
  else return constant<Number>(INVERSE_FACTORIAL<N>) - s * alternating_series<N + 2, TERMS - 1>(s);
}

// x less the nearest multiple of 2 pi, for |x| up to 1e7 in float and 1e16 in double.
template <class V> INLINE V wrapped(V x) {
  using T = Element<V>;
  // Adding this pushes the fraction out of the mantissa. -ffast-math would cancel it.
  constexpr T ROUNDER = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  constexpr T TURN = 2 * PI, TURN_REMAINDER = 2 * (PI - (T)PI + PI_REMAINDER);
  V turns = (x * (T)(0.5 / PI) + ROUNDER) - ROUNDER;
  return (x - turns * TURN) - turns * TURN_REMAINDER;
}
template <class V> INLINE Complex<V> wrapped(Complex<V> x) { return {wrapped(x.re), x.im}; }

// Keeps its relative accuracy as x goes to 0.
template <class V> INLINE Complex<V> exp_i_less_one(V x) {
  using T = Element<V>;
  constexpr int TERMS = sizeof(T) == 4 ? 6 : 11;
  V whole = wrapped(x), half_squared = whole * whole * (T)0.25;
  V twice_sine = whole * alternating_series<1, TERMS>(half_squared);
  return {twice_sine * twice_sine * (T)-0.5, twice_sine * alternating_series<0, TERMS + 1>(half_squared)};
}

template <class V> INLINE Complex<V> exp_i(V x) {
  Complex<V> less_one = exp_i_less_one(x);
  return {less_one.re + 1, less_one.im};
}

#if ON_GPU
INLINE Complex<float> exp_i(float x) { return {__cosf(x), __sinf(x)}; }
#endif

template <class V, class Function> INLINE V lane_by_lane(V x, Function function) {
  for (int k = 0; k < int(sizeof x / sizeof(Element<V>)); k++) set_lane(x, k, (Element<V>)function(lane(x, k)));
  return x;
}

template <class V> INLINE Complex<V> exp_i(Complex<V> x) {
  return exp_i(x.re) * lane_by_lane(x.im, [](double y) { return MATH(exp)(-y); });
}

template <class V> INLINE Complex<V> exp_i_less_one(Complex<V> x) {
  V growth = lane_by_lane(x.im, [](double y) { return MATH(expm1)(-y); });
  return exp_i_less_one(x.re) * (growth + 1) + Complex<V>{growth, V{}};
}

INLINE double sine(double x) { return exp_i(x).im; }
INLINE double cosine(double x) { return exp_i(x).re; }
INLINE Complex<double> sine(Complex<double> x) { return (exp_i(x) - exp_i(-x)) * Complex<double>{0, -0.5}; }
INLINE Complex<double> cosine(Complex<double> x) { return (exp_i(x) + exp_i(-x)) * 0.5; }
