package main

import (
	"fmt"
	"math"
	"strings"
)

// A target is a bound that a figure must keep in each case whose name holds a text.
type target struct {
	cases  string
	figure figure
	bound  bound
}

// A figure is computed from the results of one case.
type figure struct {
	name, format string
	of           func(results) (reading, bool)
}

// A reading is a figure's value, and the most that the spread allows it to be.
type reading struct{ value, most float64 }

type bound struct {
	text  string
	judge func(reading) verdict
}

type verdict string

const (
	met       verdict = "met"
	missed    verdict = "**MISSED**"
	undecided verdict = "too few rounds"
	notRun    verdict = "not run"
)

func metIf(holds bool) verdict {
	if holds {
		return met
	}
	return missed
}

func limit(sign string, at float64, holds func(float64) bool) bound {
	return bound{fmt.Sprint(sign, " ", at), func(r reading) verdict { return metIf(holds(r.value)) }}
}

func atLeast(at float64) bound { return limit("≥", at, func(v float64) bool { return v >= at }) }
func atMost(at float64) bound  { return limit("≤", at, func(v float64) bool { return v <= at }) }
func above(at float64) bound   { return limit(">", at, func(v float64) bool { return v > at }) }
func below(at float64) bound   { return limit("<", at, func(v float64) bool { return v < at }) }

// level holds for a ratio of 1 or more, and for one whose two intervals overlap.
var level = bound{"1, within the spread", func(r reading) verdict {
	if r.value < 1 && math.IsInf(r.most, 0) {
		return undecided
	}
	return metIf(r.most >= 1)
}}

func value(u unit) figure {
	return figure{u.name, u.format, func(rs results) (reading, bool) {
		s, ok := rs.summary("caelus", u.key)
		return reading{value: u.scale(s.Center)}, ok
	}}
}

func times(u unit, a, b string) figure {
	return figure{fmt.Sprintf("%s, %s over %s", u.name, a, b), "%.2f×", func(rs results) (reading, bool) {
		x, okX := rs.summary(a, u.key)
		y, okY := rs.summary(b, u.key)
		return reading{x.Center / y.Center, x.Hi / max(y.Lo, 0)}, okX && okY
	}}
}

func speedOver(peer string) figure {
	f := times(seconds, peer, "caelus")
	f.name = "speed over " + peer
	return f
}

// speedOverStock takes the faster of the stock driver's two ways to prepare.
var speedOverStock = figure{"speed over the faster stock pool", "%.2f×", func(rs results) (reading, bool) {
	prepared, okPrepared := speedOver("default").of(rs)
	interpolated, okInterpolated := speedOver("interpolate").of(rs)
	return reading{value: min(prepared.value, interpolated.value)}, okPrepared && okInterpolated
}}

func excess(u unit, a, b string) figure {
	return figure{fmt.Sprintf("%s, %s less %s", u.name, a, b), "%+.0f", func(rs results) (reading, bool) {
		x, okX := rs.summary(a, u.key)
		y, okY := rs.summary(b, u.key)
		return reading{value: x.Center - y.Center}, okX && okY
	}}
}

var heapPerSchema = figure{"heap bytes for each added schema", "%.0f", func(rs results) (reading, bool) {
	const added = 32 * (40 - 4)
	growth, ok := excess(heap, "40", "4").of(rs)
	return reading{value: growth.value / added}, ok
}}

// A finding is how one case fared against one target.
type finding struct {
	inCase, figure, bound, measured string
	verdict                         verdict
}

// judge has at least one finding for each target, so that none drops out of sight.
func (s section) judge(all results) (findings []finding) {
	for _, t := range s.targets {
		rs := s.own(all).where(func(r result) bool { return strings.Contains(r.inCase, t.cases) })
		if rs == nil {
			findings = append(findings, finding{s.name + "/" + t.cases, t.figure.name, t.bound.text, "", notRun})
		}
		for _, name := range rs.cases() {
			f := finding{name, t.figure.name, t.bound.text, "", notRun}
			if r, ok := t.figure.of(rs.of(name)); ok {
				f.measured, f.verdict = fmt.Sprintf(t.figure.format, r.value), t.bound.judge(r)
			}
			findings = append(findings, f)
		}
	}
	return findings
}

func (s section) own(all results) results {
	return all.where(func(r result) bool { return strings.HasPrefix(r.inCase, s.name+"/") })
}
