"""Formulas as the page lays them out, and a growing reply as the page patches it."""

from types import SimpleNamespace

from playwright.sync_api import expect

from app.ui import markdown

FORMULAS = r"""**注意：**这很重要。Pay **$1.50** each or US$ 7,
with $e^{i\pi} + 1 = 0$ and $\ce{H2O}$.

$$\begin{aligned} a &= b \\ c &= d \end{aligned}$$

1. The roots are
   \[
   x
   =
   \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}
   \]
   and so the answer is $\boxed{4}$.
2. A matrix: $A = \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}$
   - and a broken one: $\left( x$

| Rule | Formula |
|---|---|
| Bayes<br>(two lines) | $P(R|S) = \frac{P(S|R) P(R)}{P(S)}$ |

\begin{equation}\label{sum}
\int_0^\infty e^{-x^2} dx = \sum_{n=1}^{N} \left[ a_n + b_n + c_n + d_n + e_n + f_n + g_n \right]
\end{equation}
"""
GROWING = (
    "Plain.\n\nMore.\n\nAgain.\n\n## Steps\n"
    + "".join(f"{n}. Step $x_{n}$\n   - a\n   - b\n   - c\n   - d\n\n" for n in range(1, 6))
    + "| a | b |\n|---|---|\n"
    + "| $a|b$ | `c` |\n" * 6
    + "\n```python\n"
    + "x = 1\n\n" * 6
    + "```\n> A quote\n\n---\n\n$$\na\n=\nb\n$$\nThe end."
)


def formula(app, source):
    return app.page.locator("tex-formula").filter(has_text=source)


def test_formulas_are_laid_out_or_show_their_source(app):
    app.fill_chat(["Show me", FORMULAS])
    expect(app.replies.last.locator("tex-formula .katex")).to_have_count(8)
    expect(formula(app, "aligned").locator("mtr")).to_have_count(2)
    a, c = (formula(app, "aligned").locator(".mathnormal", has_text=each) for each in "ac")
    assert c.bounding_box()["y"] > a.bounding_box()["y"] + 10
    expect(formula(app, "boxed").locator("[class*=fbox]")).to_have_css("border-top-style", "solid")
    expect(formula(app, r"\left( x")).to_have_text(r"\left( x")
    app.page.wait_for_function(
        "() => [...document.fonts].some((f) => f.family == 'KaTeX_Math' && f.status == 'loaded')"
    )


def test_a_formula_cannot_link_fetch_or_run_for_ever(app, server):
    sources = [
        rf"\href{{{server.url}}}{{a}}",
        rf"\includegraphics{{{server.url}a.png}}",
        r"\htmlData{on-click=x}{a}",
        r"\def\a{\a\a}\a",
        "{" * 2900 + "a",
    ]
    app.fill_chat(["Show me", " ".join(rf"\({each}\)" for each in [*sources, "x"])])
    expect(app.replies.last.locator(".katex")).to_have_count(1)
    assert app.replies.last.locator("tex-formula").all_text_contents()[:-1] == sources


def test_a_growing_reply_becomes_the_whole_one_and_its_blocks_never_move(app):
    draws = []
    page = SimpleNamespace(
        command=lambda name, id, html: draws.append(html), spawn=lambda work, redraw: work.close()
    )
    live = markdown.Live(page, "reply")
    for end in range(5, len(GROWING) + 5, 5):
        live.draw(GROWING[:end])
    app.fill_chat(["Show me", GROWING])
    expect(app.replies.last.locator(".katex")).to_have_count(12)
    whole, grown, moved = app.replies.last.locator(".markdown").evaluate(
        """async (target, draws) => {
          const { grow } = await import(new URL("page/morph.js", location.href));
          const top = (block) => block.offsetTop - target.firstElementChild.offsetTop;
          const describe = () => [...target.querySelectorAll("*")].map(
            (each) => [each.tagName, each.className, each.textContent.replace(/\\s/g, "")]);
          const whole = describe();
          const tops = [...target.children].map(top);
          const moved = new Set();
          target.replaceChildren();
          for (const html of draws) {
            grow(target, html);
            await new Promise((resolve) => setTimeout(resolve));
            [...target.children].slice(0, -1).forEach((block, at) => {
              if (Math.abs(top(block) - tops[at]) > 1) moved.add(block.textContent);
            });
          }
          return [whole, describe(), [...moved]];
        }""",
        draws,
    )
    assert grown == whole
    assert moved == []
