package testprog

import (
	"runtime/debug"
	"slices"
)

// IsRace reports whether the race detector is on.
func IsRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
