package sys

// CheckAffordable does nothing: here Commit itself fails when memory is short.
func CheckAffordable(int) error { return nil }
