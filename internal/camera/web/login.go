package web

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/icholy/digest"
)

// Login answers the Basic and Digest challenges of HTTP and of RTSP.
type Login struct {
	User, Password string

	basic     bool
	challenge *digest.Challenge
	count     int
}

// Accept takes the header of a 401 reply, and reports whether it can be answered.
// The password goes out in the clear only if Digest is not on offer.
func (l *Login) Accept(header http.Header) bool {
	if l.User == "" {
		return false
	}
	l.basic, l.challenge, l.count = false, nil, 0
	for _, offer := range header.Values("Www-Authenticate") {
		scheme, _, _ := strings.Cut(offer, " ")
		l.basic = l.basic || strings.EqualFold(scheme, "Basic")
		if c, err := digest.ParseChallenge(offer); err == nil && l.challenge == nil && digest.CanDigest(c) {
			l.challenge = c
		}
	}
	return l.basic || l.challenge != nil
}

// Authorization returns that header's value, or "" before any challenge.
func (l *Login) Authorization(method, uri string) string {
	if l.challenge != nil {
		l.count++
		answer, err := digest.Digest(l.challenge, digest.Options{Method: method, URI: uri, Count: l.count, Username: l.User, Password: l.Password})
		if err == nil {
			return answer.String()
		}
	} else if l.basic {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.User+":"+l.Password))
	}
	return ""
}
