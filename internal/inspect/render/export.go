package render

import (
	"html/template"
	"strings"
)

// Paragraph wraps text, with label before its first line and blanks before the rest.
func (t Terminal) Paragraph(label, text string) string {
	s := screen{Terminal: t}
	s.paragraph(normal, label, text)
	return s.text.String()
}

// Stylesheet returns the style that all of tare's pages share.
func Stylesheet() template.CSS {
	_, rest, _ := strings.Cut(pageTemplate, "<style>")
	rules, _, _ := strings.Cut(rest, "</style>")
	return template.CSS(rules)
}
