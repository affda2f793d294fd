package constraint

import (
	"fmt"
	"os"
	"strconv"
)

func Tune(name string, v float64) float64 {
	if f, err := strconv.ParseFloat(os.Getenv(name), 64); err == nil {
		return f
	}
	return v
}

var debug = os.Getenv("DBG") != ""

func Debug(format string, args ...any) {
	if debug {
		fmt.Printf(format+"\n", args...)
	}
}
