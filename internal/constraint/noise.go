package constraint

const (
	// A cut that did not help is a strike, as large as the rate has fallen, within these bounds.
	minStrike, maxStrike = 0.18, 0.4
	maxStrikes           = 0.7

	maxNoise  = 0.4     // the largest share of refusals that is tolerated
	overLimit = 2.0 / 3 // a share above this shows a cut that was too small, and is no strike
	payoff    = 1.15    // how many times the successes tolerance must bring
)

// A noiseFilter tells refusals that depend on our pace from those that do not,
// which would drive a learned limit to zero, cut after cut.
//
// Once cuts have failed to lower the share of refusals, they are undone and that share is tolerated.
// Tolerance ends when refusals come much thicker, when it brings no more successes than the cuts
// did, or when it is time to try a cut again. Each time that it pays, it lasts four times as long.
type noiseFilter struct {
	share     float32 // tolerated; zero: none
	excess    float32 // refusals beyond it, which accepted attempts wear away
	tolerated int32
	trust     int8 // how often tolerance has paid; negative: how often it has not

	strikes                    float32
	refused, accepted, seconds float32 // since the first strike, the latest counting most
}

// tolerates reports whether a refusal is noise, given the successes a second since the cuts were undone.
func (f *noiseFilter) tolerates(goodput float64, told bool) bool {
	if f.share == 0 {
		return false
	}
	f.tolerated++
	if !told { // else its pause keeps refusals from coming thick
		f.excess++
	}
	need := float32(payoff)
	if !told { // rare refusals that cost no pause need bring next to nothing
		need = min(0.85+2*f.share, payoff)
	}
	paid := float32(goodput) > need*f.accepted/f.seconds
	trusted := max(f.trust, 0)
	count := float32(f.tolerated) / float32(int32(1)<<(2*trusted))
	thick := f.excess >= (7+100*f.share*f.share)*float32(1+trusted)
	if !thick && count < 32*(1+10*f.share) && (paid || count < 8) {
		return true
	}
	trust := max(min(f.trust, 0)-1, -3)
	if paid && !thick {
		trust = min(trusted+1, 4)
	}
	*f = noiseFilter{trust: trust}
	return false
}

func (f *noiseFilter) accept() { f.excess = max(f.excess-min(3*f.share/(1-f.share), 1.5), 0) }

// judge takes in a cycle whose wave came at a rate below the peak by shortfall, a logarithm.
// It reports whether the cuts are to be undone.
func (f *noiseFilter) judge(cycle *finding, refused int32, shortfall float64) bool {
	share := float64(refused) / (float64(refused) + cycle.attempts)
	switch {
	case share > overLimit:
		return false
	case cycle.attempts >= fullySettled: // it has lasted, whatever the peak was
		shortfall = 0
	}
	if cycle.early {
		shortfall = max(shortfall, minStrike)
		if refused >= denseWave {
			shortfall = max(shortfall, share)
		}
	}
	if shortfall == 0 && cycle.attempts >= 12 { // the cut helped
		if f.strikes /= 2; f.strikes < 0.05 {
			*f = noiseFilter{trust: f.trust}
			return false
		}
	}
	const decay = 0.8
	f.strikes += float32(min(shortfall, maxStrike))
	f.refused = decay*f.refused + float32(refused)
	f.accepted = decay*f.accepted + float32(cycle.attempts)
	f.seconds = decay*f.seconds + float32(cycle.seconds)
	if f.strikes < maxStrikes*float32(int32(1)<<max(-f.trust, 0)) {
		return false
	}
	f.share = min(f.refused/(f.refused+f.accepted), maxNoise)
	return true
}
