// Package fault ties an error in what a user asked for to the setting that caused it, so that a job file can give its line.
package fault

import (
	"errors"
	"fmt"
)

// A Fault is an error in one setting.
type Fault struct {
	// Setting is the flag's name, without the leading dashes.
	Setting string
	Err     error
	// Item counts from 1 in a setting that is a list. It is 0 for the setting as a whole.
	Item int
}

func (f Fault) Error() string { return f.Err.Error() }

func (f Fault) Unwrap() error { return f.Err }

// Errorf is fmt.Errorf for a fault of a setting.
func Errorf(setting, format string, args ...any) error {
	return Fault{Setting: setting, Err: fmt.Errorf(format, args...)}
}

// Of makes err, or each of several joined errors, a fault of a setting, unless it is one already. It gives nil for nil.
func Of(setting string, err error) error {
	switch err := err.(type) { //nolint:errorlint // Each level is unwrapped by hand.
	case nil, Fault:
		return err
	case interface{ Unwrap() []error }:
		var each List
		for _, part := range err.Unwrap() {
			each.Add(Of(setting, part))
		}
		return each.Err()
	}
	return Fault{Setting: setting, Err: err}
}

// OfItem makes err a fault of the item with an index in a setting's list. It gives nil for nil.
func OfItem(setting string, index int, err error) error {
	if err == nil {
		return nil
	}
	return Fault{setting, err, index + 1}
}

// A List gathers faults, so that the user hears of all at once.
type List []error

// Add adds errors, of which any may be nil.
func (l *List) Add(errs ...error) { *l = append(*l, errs...) }

// AddIf adds a fault of a setting if it is wrong.
func (l *List) AddIf(wrong bool, setting, format string, args ...any) {
	if wrong {
		l.Add(Errorf(setting, format, args...))
	}
}

// Err joins them, and is nil if there are none.
func (l List) Err() error { return errors.Join(l...) }
