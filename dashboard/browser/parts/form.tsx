import type { ComponentChildren, ComponentProps, JSX } from "preact";
import { useId } from "preact/hooks";

interface FormProps {
  readonly class?: string;
  readonly children: ComponentChildren;
  onValues(values: Partial<Record<string, string>>): void;
}

export function Form({ onValues, ...rest }: FormProps): JSX.Element {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    onValues(Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Record<string, string>);
  };
  return <form onSubmit={submit} {...rest} />;
}

type FieldProps = ComponentProps<"input"> & { readonly label: string; readonly hint?: string };

export function Field({ label, hint, ...input }: FieldProps): JSX.Element {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        id={id}
        aria-describedby={hint && `${id}-hint`}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        {...input}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}
