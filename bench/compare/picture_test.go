package compare

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/polite/polite/internal/testserver"
)

// answers are stacked from the bottom, in colours that colour-blind readers can tell apart.
var answers = []struct {
	status int
	label  string
	color  color.Color
}{
	{200, "served", color.RGBA{0, 114, 178, 255}},
	{429, "refused (429)", color.RGBA{240, 170, 30, 255}},
	{503, "sent into the outage (503)", color.RGBA{170, 30, 40, 255}},
}

// drawPicture writes a panel for each timeline, all to one scale.
func drawPicture(path string, lines []timeline) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	var top float64
	for _, l := range lines {
		for _, bin := range perSecond(l.hits, len(answers)) {
			top = max(top, bin.Weight)
		}
	}
	var panels [][]*plot.Plot
	for i, l := range lines {
		panels = append(panels, []*plot.Plot{panel(l, top*1.05, i == 0)})
	}
	panels[len(panels)-1][0].X.Label.Text = "Seconds. 50 workers call a server that allows 10 requests a second, and is down in the grey band."

	img := vgimg.NewWith(vgimg.UseWH(9*vg.Inch, 7.5*vg.Inch), vgimg.UseDPI(130))
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadY: 14, PadTop: 10, PadBottom: 10, PadLeft: 10, PadRight: 14}
	for i, row := range plot.Align(panels, tiles, draw.New(img)) {
		panels[i][0].Draw(row[0])
	}
	var png bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: img}).WriteTo(&png); err != nil {
		return err
	}
	return os.WriteFile(path, png.Bytes(), 0o644)
}

func panel(l timeline, top float64, legend bool) *plot.Plot {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("%s: %d served, %d refused, %d sent into the outage. Failed calls: %d",
		l.name, count(l.hits, 200), count(l.hits, 429), count(l.hits, 503), l.failed)
	p.Title.TextStyle.Font.Size, p.Title.Padding = 13, 4
	p.Y.Label.Text, p.Y.Label.TextStyle.Font.Size = "Requests a second", 10
	p.Legend.Top, p.Legend.Padding, p.Legend.TextStyle.Font.Size = true, 5, 11
	p.Add(bars(color.Gray{232}, plotter.HistogramBin{Min: outageStart.Seconds(), Max: outageEnd.Seconds(), Weight: top}))
	for i, a := range slices.Backward(answers) { // each is drawn over the foot of the one before
		b := bars(a.color, perSecond(l.hits, i+1)...)
		p.Add(b)
		if legend {
			p.Legend.Add(a.label, b)
		}
	}
	var ticks plot.ConstantTicks
	for at := time.Duration(0); at <= span; at += 20 * time.Second {
		ticks = append(ticks, plot.Tick{Value: at.Seconds(), Label: fmt.Sprint(at.Seconds())})
	}
	p.X.Tick.Marker = ticks
	return p
}

func bars(fill color.Color, bins ...plotter.HistogramBin) *plotter.Histogram {
	return &plotter.Histogram{Bins: bins, FillColor: fill, LineStyle: draw.LineStyle{Color: color.White, Width: 0.3}}
}

// perSecond counts the hits of each second that got one of the first n answers.
func perSecond(hits []testserver.Hit, n int) []plotter.HistogramBin {
	bins := make([]plotter.HistogramBin, span/time.Second)
	for i := range bins {
		bins[i].Min, bins[i].Max = float64(i), float64(i+1)
	}
	for _, a := range answers[:n] {
		for _, h := range hits {
			if h.Reply.Status == a.status {
				bins[h.At/time.Second].Weight++
			}
		}
	}
	return bins
}
