package testprog

import (
	"runtime/debug"
	"slices"
	"testing"
)

// IsRace reports whether the race detector is on.
func IsRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// SkipUnderRace skips a long simulation, which the race detector would slow tenfold. Shorter tests must reach the same code.
func SkipUnderRace(t testing.TB) {
	t.Helper()
	if IsRace() && !IsLong() {
		t.Skip("takes long under -race: set POLITE_LONG=1 to run it")
	}
}
