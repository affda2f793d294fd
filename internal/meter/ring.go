package meter

import "math"

// A ring holds a sample for each of the latest periods, by the period's number. Every host has one and
// few are busy, so it keeps a byte for each count, and makes room for the rest when a count outgrows that.
type ring struct {
	low  [numSamples][4]uint8
	rest *[numSamples][4]uint32 // added to low; nil until it is needed
}

func (r *ring) add(period int64, s Sample) {
	slot := period % numSamples
	for i, n := range [...]uint32{s.Accepted, s.Refused, s.Succeeded, s.Failed} {
		if low := &r.low[slot][i]; n <= math.MaxUint8-uint32(*low) {
			*low += uint8(n)
			continue
		}
		if r.rest == nil {
			r.rest = new([numSamples][4]uint32)
		}
		r.rest[slot][i] += n
	}
}

func (r *ring) at(period int64) Sample {
	slot := period % numSamples
	var counts [4]uint32
	if r.rest != nil {
		counts = r.rest[slot]
	}
	for i, n := range r.low[slot] {
		counts[i] += uint32(n)
	}
	return Sample{counts[0], counts[1], counts[2], counts[3]}
}

func (r *ring) clear(period int64) {
	slot := period % numSamples
	r.low[slot] = [4]uint8{}
	if r.rest != nil {
		r.rest[slot] = [4]uint32{}
	}
}
