package column

// integrate turns seeds and residuals into values, in place. Each case has its
// own loop, since this is a third of the time of decoding.
func integrate(out []int64, order int, base, factor int64, signed bool) {
	residuals := out[order:]
	switch {
	case order == 2:
		v, delta := out[0]+out[1], out[1]
		out[1] = v
		for i, r := range residuals {
			if signed {
				r = unzigzag(r)
			}
			delta += base + r*factor
			v += delta
			residuals[i] = v
		}
	case order == 1 && signed:
		v := out[0]
		for i, r := range residuals {
			v += base + unzigzag(r)*factor
			residuals[i] = v
		}
	case order == 1:
		v := out[0]
		for i, r := range residuals {
			v += base + r*factor
			residuals[i] = v
		}
	case signed:
		for i, r := range residuals {
			residuals[i] = base + unzigzag(r)*factor
		}
	case base != 0 || factor != 1:
		for i, r := range residuals {
			residuals[i] = base + r*factor
		}
	}
}

// extend is integrate for differences that are all the base, but for an extra
// at some places. Regular times and most corrections are like that.
func extend(out []int64, order int, base int64, places, extras []int64) {
	residuals := out[order:]
	if order == 1 && len(places) == 0 {
		v := out[0]
		for i := range residuals {
			v += base
			residuals[i] = v
		}
		return
	}
	clear(residuals)
	for i, place := range places {
		residuals[place] = extras[i]
	}
	integrate(out, order, base, 1, false)
}
