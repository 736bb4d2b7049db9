// The type of a component of q: real, or with COMPLEX_Q complex, as it is inside an absorbing layer.
// Lists of points are laid out [3][count].
#include "trigonometry.h"

#if COMPLEX_Q
template <class V> using QOf = Complex<V>;
template <class V> INLINE Complex<V> spread(Complex<double> q) { return {splat<V>(q.re), splat<V>(q.im)}; }
#else
template <class V> using QOf = V;
template <class V> INLINE V spread(double q) { return splat<V>(q); }
#endif
using Q = QOf<double>;

template <class Number> struct Triple { Number x, y, z; };

template <class Number, class V> INLINE Number dot(Triple<Number> q, Triple<V> r) {
  return q.x * r.x + q.y * r.y + q.z * r.z;
}

template <class Number> INLINE Triple<Number> point_of(const Number* points, i64 count, i64 index) {
  return {points[index], points[count + index], points[2 * count + index]};
}

template <class Number> INLINE auto squared_length(Triple<Number> q) {
  return squared_modulus(q.x) + squared_modulus(q.y) + squared_modulus(q.z);
}
