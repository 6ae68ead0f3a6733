package jail

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/run"
)

// filled returns a T in which no field is zero.
func filled[T any]() *T {
	var fill func(v reflect.Value)
	isInside := map[reflect.Type]bool{}
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			if isInside[v.Type()] { // a Result's cases are Results
				return
			}
			isInside[v.Type()] = true
			defer delete(isInside, v.Type())
			for _, field := range v.Fields() {
				fill(field)
			}
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
		case reflect.Interface:
			v.Set(reflect.ValueOf(&bytes.Buffer{}))
		case reflect.String:
			v.SetString("\xff")
		case reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
	}
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

// A field that the conversion forgot would be ignored without a word, be it a wall.
func TestEveryFieldIsConverted(t *testing.T) {
	spec, job := filled[Spec](), filled[Job]()
	for public, internal := range map[any]any{spec: spec.internal(), job: job.internal()} {
		for field, value := range reflect.ValueOf(public).Elem().Fields() {
			got := reflect.ValueOf(internal).FieldByName(field.Name)
			if own, isJob := internal.(plan.Job); isJob && !got.IsValid() { // a Spec has these names for its own
				got = reflect.ValueOf(map[string]any{"Dir": own.Workdir, "Stdout": own.Live[0], "Stderr": own.Live[1]}[field.Name])
			}
			if fmt.Sprint(got) != fmt.Sprint(value) {
				t.Errorf("%T.%s is %v, not %v", internal, field.Name, got, value)
			}
		}
	}
	for field, value := range reflect.ValueOf(publicResult(*filled[run.Result]())).Fields() {
		if value.IsZero() {
			t.Errorf("Result.%s is never set", field.Name)
		}
	}
}

func TestErrorsKeepTheirTypesAndResults(t *testing.T) {
	if _, is := publicError(fault.Invalid("bad")).(*SpecError); !is { //nolint:errorlint // callers may assert so
		t.Error("a bare SpecError is wrapped")
	}
	wrapped := publicError(fmt.Errorf("then: %w", &fault.SetupError{Step: "mount", Err: ErrClosed, Hints: []string{"h"}}))
	setup, found := errors.AsType[*SetupError](wrapped)
	if !found || setup.Step != "mount" || !errors.Is(wrapped, ErrClosed) || len(ResultOf(wrapped).Hints) != 1 {
		t.Errorf("got %#v", wrapped)
	}
	if result := ResultOf(&DeniedError{Reasons: []string{"no"}}); result.Status != StatusDenied || result.ExitCode != 126 {
		t.Errorf("a caller's own DeniedError gives %+v", result)
	}
	if result := ResultOf(&SetupError{Err: ErrClosed, Hints: []string{"h"}}); len(result.Hints) != 1 {
		t.Errorf("a caller's own SetupError gives %+v", result)
	}
}
