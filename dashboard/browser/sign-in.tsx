import type { JSX } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { Field, Form } from "./parts/form.tsx";
import { Notice } from "./parts/notice.tsx";

interface Props {
  readonly refusal: string | undefined;
  onToken(token: string): void;
}

export function SignIn({ refusal, onToken }: Props): JSX.Element {
  useLayoutEffect(() => {
    document.title = "Sign in · Ringway";
    document.querySelector("input")!.focus();
  }, []);
  return (
    <main class="sign-in card">
      <img src="/icon.svg" alt="" width="40" height="40" />
      <h1>Sign in to Ringway</h1>
      {refusal && <Notice tone="bad">{refusal}</Notice>}
      <Form onValues={({ token }) => onToken(token!.trim())}>
        <Field
          label="Token"
          name="token"
          type="password"
          required
          pattern="\s*[!-~][ -~]*"
          title="A token has only ASCII letters, digits and punctuation."
          hint="The control plane's RINGWAY_TOKEN, or one made with ringway token. It stays in this tab."
        />
        <button type="submit" class="primary">
          Sign in
        </button>
      </Form>
    </main>
  );
}
