// Package variables puts the environment's variables into the values of a user's files.
package variables

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	// candidates finds $${ and whatever starts as a variable does, and variable is the forms that are known.
	candidates = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_][^}]*\}?`)
	variable   = regexp.MustCompile(`(?s)^\$\{(?:env:)?(\w+)(:-(.*))?\}$`)
)

// Expand replaces ${NAME}, ${NAME:-default} and Kafka's ${env:NAME}, and gives a fault for each that it can't. $${ stands for ${.
// No fault quotes the text, which may be a secret.
func Expand(text string) (expanded string, faults []error) {
	expanded = candidates.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(found)
		if parts == nil || strings.Contains(parts[3], "${") {
			faults = append(faults, errors.New("a variable is written ${NAME} or ${NAME:-default}; write $${ for the text ${"))
			return found
		}
		name, hasDefault := parts[1], parts[2] != ""
		value, set := os.LookupEnv(name)
		if value == "" && hasDefault {
			return parts[3]
		}
		if !set {
			faults = append(faults, fmt.Errorf("the variable %s is not set; set it, or write ${%[1]s:-default}", name))
		}
		return value
	})
	return expanded, faults
}
