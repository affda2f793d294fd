package constraint

const (
	denseWave = 4 // refusals

	minSpell = 4 // cycles
	maxSpell = 256
	collapse = 0.7  // of the best rate, which three cycles in a row must stay below
	relief   = 4    // by which a learned rate must cut the share of refusals to prove a limit
	payoff   = 1.25 // by which going without a learned rate must win
)

// A noiseDetector decides whether throttles depend on our rate at all. Those that do
// not would drive a learned rate to zero, cut after cut.
//
// Dense refusals prove a limit. Short of that, and whenever the rate
// collapses, it experiments: spells of cycles with and without a learned rate
// alternate, and the kind that did better gets twice as long next time.
type noiseDetector struct {
	proven   bool
	doubting bool
	low      int32 // cycles in a row well below best
	cycles   int32 // in this spell
	pool     cycle // their sum

	doubtFor, trustFor int32 // cycles in a spell, beyond minSpell
	trusted            cycle // the sum of the latest spell of trust
	best               float64
}

// believes takes in a cycle and reports whether to learn from it.
func (s *noiseDetector) believes(c cycle) bool {
	if c.dense() || c.refused >= denseWave && 3*c.refused >= c.accepted {
		// Many refusals in small waves can be bad luck, so they earn only a long spell of trust.
		*s = noiseDetector{proven: s.proven || c.dense(), trustFor: max(s.trustFor, minSpell), best: c.rate()}
		return true
	}
	s.cycles++
	s.pool.accepted += c.accepted
	s.pool.refused += c.refused
	s.pool.elapsed += c.elapsed + c.pause
	s.low++
	if c.rate() >= s.best*collapse {
		s.best, s.low = max(s.best, c.rate()), 0
	}
	switch {
	case s.doubting && s.cycles >= minSpell+s.doubtFor:
		s.best = s.pool.rate()
		switch {
		case s.trusted.accepted == 0:
		case s.pool.share() > relief*max(s.trusted.share(), refusalGoal):
			s.proven = true
		case s.best > s.trusted.rate()*payoff:
			s.proven, s.doubtFor, s.trustFor = false, doubled(s.doubtFor), 0
		case s.pool.share() > s.trusted.share()*payoff:
			s.trustFor = doubled(s.trustFor)
		}
	case !s.doubting && (s.low >= 3 || !s.proven && s.cycles >= minSpell+s.trustFor):
		s.trusted = s.pool
	default:
		return !s.doubting
	}
	s.turn()
	return !s.doubting
}

// turn begins a spell of the other kind.
func (s *noiseDetector) turn() { s.doubting, s.cycles, s.pool, s.low = !s.doubting, 0, cycle{}, 0 }

// doubled returns the extra cycles that make a spell twice as long.
func doubled(extra int32) int32 { return min(2*extra+minSpell, maxSpell) }
