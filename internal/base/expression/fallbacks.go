package expression

import (
	"fmt"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// Alternatives gives the parts of a ?? b ?? c, each in one spelling. Any other expression is its own only part.
func Alternatives(source string) []string {
	tree, err := parser.Parse(source)
	if err != nil {
		return []string{source}
	}
	return alternativesOf(tree.Node)
}

func alternativesOf(node ast.Node) []string {
	if pair, isPair := node.(*ast.BinaryNode); isPair && pair.Operator == "??" {
		return append(alternativesOf(pair.Left), alternativesOf(pair.Right)...)
	}
	return []string{node.String()}
}

// Reading gives an expression that is just a field.
func Reading(field string) string {
	names := Names(field, func(string) bool { return false })
	if Check(field) == nil && len(names) == 1 && names[0].Field == field {
		return field
	}
	return fmt.Sprintf("$env[%q]", field)
}
