// Package output is the output folder. Its packages may import base, aggregate, core, settings, input, operator, plan and eventtime.
package output
