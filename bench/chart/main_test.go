package main

import (
	"bytes"
	"os"
	"testing"
)

func TestChartShowsTheCurrentFigures(t *testing.T) {
	t.Chdir("..")
	page, err := os.ReadFile(figuresPath)
	if err != nil {
		t.Fatal(err)
	}
	want, err := chart(string(page))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(chartPath); !bytes.Equal(got, want) {
		t.Errorf("the chart is out of date (%v); run go run -C bench ./chart", err)
	}
}
