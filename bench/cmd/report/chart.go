package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A panel is one case, with a bar for each contender.
type panel struct{ title, inCase string }

// millions makes a longer bar the better one in every panel.
var millions = unit{"millions per second", seconds.key, "%.2f", func(v float64) float64 { return 1e-6 / v }}

var chartRows = []struct {
	unit   unit
	panels []panel
}{
	{millions, []panel{
		{"Acquire and release, 1 worker", "Acquire/workers=1/conns=32/yield=no"},
		{"Acquire and release, 8 workers", "Acquire/workers=8/conns=32/yield=no"},
		{"256 workers share 8 and yield", "Acquire/workers=256/conns=8/yield=yes"},
	}},
	{throughput, []panel{
		{"Point reads, MariaDB at 5 ms", "Delay/server=mariadb/delay=5ms/work=reads/deadline=no"},
		{"Transactions, MariaDB at 5 ms", "Delay/server=mariadb/delay=5ms/work=tx/deadline=no"},
		{"One hot schema, MariaDB at 5 ms", "Delay/server=mariadb/delay=5ms/work=hot/deadline=no"},
	}},
}

var (
	ourColour  = color.RGBA{0x1f, 0x6f, 0xeb, 0xff}
	peerColour = color.RGBA{0xaf, 0xb8, 0xc1, 0xff}
)

func drawChart(all results, path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	plots := make([][]*plot.Plot, len(chartRows))
	for i, row := range chartRows {
		for _, panel := range row.panels {
			p, err := panel.plot(all.of(panel.inCase), row.unit)
			if err != nil {
				return fmt.Errorf("chart of %s: %w", panel.inCase, err)
			}
			plots[i] = append(plots[i], p)
		}
	}
	svg := vgsvg.New(720, 340)
	canvas := draw.New(svg)
	canvas.SetColor(color.White) // or the text would vanish on a dark page
	canvas.Fill(canvas.Path())
	tiles := draw.Tiles{Rows: len(plots), Cols: len(plots[0]), PadX: 12, PadY: 24, PadTop: 10, PadBottom: 10, PadLeft: 10, PadRight: 10}
	for i, row := range plot.Align(plots, tiles, canvas) {
		for j, tile := range row {
			plots[i][j].Draw(tile)
		}
	}
	var out bytes.Buffer
	if _, err := svg.WriteTo(&out); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}

func (pn panel) plot(rs results, u unit) (*plot.Plot, error) {
	// The floor is no pool, and would dwarf those that are.
	names := rs.where(func(r result) bool { return r.contender != "cas" }).distinct(func(r result) string { return r.contender })
	if names == nil {
		return nil, plotter.ErrNoData
	}
	slices.Reverse(names) // the axis runs upwards
	p := plot.New()
	p.Title.Text, p.Title.Padding, p.X.Label.Text = pn.title, 6, u.name
	p.X.Label.TextStyle.Font.Size = 10
	var ends plotter.XYLabels
	for i, name := range names {
		s, _ := rs.summary(name, u.key)
		v := u.scale(s.Center)
		bar, err := plotter.NewBarChart(plotter.Values{v}, 14)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(i), 0, peerColour
		if name == "caelus" {
			bar.Color = ourColour
		}
		p.Add(bar)
		ends.XYs, ends.Labels = append(ends.XYs, plotter.XY{X: v, Y: float64(i)}), append(ends.Labels, fmt.Sprintf(u.format, v))
	}
	labels, err := plotter.NewLabels(ends)
	if err != nil {
		return nil, err
	}
	labels.Offset.X = 4
	for i := range labels.TextStyle {
		labels.TextStyle[i].YAlign = text.YCenter
	}
	p.Add(labels)
	p.NominalY(names...)
	p.HideX()
	p.Y.Padding = 8 // room for a wider font than the one that was measured
	return p, nil
}
