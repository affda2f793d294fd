package constraint

var (
	maxStrikes = float32(Tune("maxStrikes", 0.7))
	tinyStrike = Tune("tinyStrike", 0.18)
	tinyCycle = Tune("tinyCycle", 12)
	payoff = float32(Tune("payoff", 1.15))
	trial = float32(Tune("trial", 8))
	keepN = float32(Tune("keepN", 0.8))
	maxShortfall = Tune("maxShortfall", 0.4)
	forgive = float32(Tune("forgive", 0.5))
	wear = float32(Tune("wear", 2))
	firstTruce = int32(Tune("firstTruce", 32))
	excessBase = float32(Tune("excessBase", 4))
	excessShare = float32(Tune("excessShare", 100))
)

// A noiseFilter tells refusals that depend on our pace from those that do not,
// which would drive a learned limit to zero, cut after cut.
//
// Once cuts have failed to lower the share of refusals, that share is tolerated. Only
// refusals that come much thicker count, until it is time to try a cut again.
type noiseFilter struct {
	share  float32 // tolerated; zero: none
	excess float32 // refusals beyond it, which accepted attempts wear away
	tolerated int32
	trust int8 // how often undoing the cuts has paid; negative: how often it has not

	strikes float32
	refused, accepted, seconds float32 // since the first strike
}

func (f *noiseFilter) tolerates(goodput float64, told bool) bool {
	if f.share == 0 {
		return false
	}
	f.tolerated++
	if !told {
		f.excess++
	}
	paid := float32(goodput) > payoff*f.accepted/f.seconds
	scale := float32(int32(1) << (2 * max(f.trust, 0)))
	if f.excess < (excessBase+excessShare*f.share*f.share)*scale && float32(f.tolerated) < float32(firstTruce)*scale*(1+10*f.share) && (paid || float32(f.tolerated) < trial*scale) {
		return true
	}
	trust := max(min(f.trust, 0)-1, -3)
	if paid && f.tolerated >= 4 {
		trust = min(max(f.trust, 0)+1, 6)
	}
	Debug("truce over %+v goodput %.2f trust %d", *f, goodput, trust)
	*f = noiseFilter{trust: trust}
	return false
}

func (f *noiseFilter) accept() { f.excess = max(f.excess-wear*f.share/(1-f.share), 0) }

func (f *noiseFilter) judge(accepted, seconds float64, refused int32, shortfall float64, early bool) bool {
	if early {
		shortfall = max(shortfall, tinyStrike)
	}
	if shortfall == 0 && accepted >= tinyCycle {
		if f.strikes *= forgive; f.strikes < 0.05 {
			*f = noiseFilter{trust: f.trust}
			return false
		}
	}
	f.strikes += float32(min(shortfall, maxShortfall))
	f.refused, f.accepted, f.seconds = f.refused*keepN+float32(refused), f.accepted*keepN+float32(accepted), f.seconds*keepN+float32(seconds)
	if f.strikes < maxStrikes*float32(int32(1)<<max(-f.trust, 0)) {
		return false
	}
	f.share = min(f.refused/(f.refused+f.accepted), 0.4)
	return true
}
