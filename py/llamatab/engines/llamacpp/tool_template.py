"""A ChatML template with tools, for models whose own template has none."""

CHATML_WITH_TOOLS = r"""
{%- set has_system = messages[0].role == 'system' -%}
{%- if has_system or tools -%}
  {{- '<|im_start|>system\n' -}}
  {%- if has_system -%}{{- messages[0].content -}}{%- endif -%}
  {%- if has_system and tools -%}{{- '\n\n' -}}{%- endif -%}
  {%- if tools -%}
    {{- 'You can call these functions:\n' -}}
    {%- for tool in tools -%}{{- tool.function | tojson -}}{{- '\n' -}}{%- endfor -%}
    {{- 'To call one, write:\n<tool_call>\n' -}}
    {{- '{"name": "function_name", "arguments": {"parameter": "value"}}\n</tool_call>' -}}
  {%- endif -%}
  {{- '<|im_end|>\n' -}}
{%- endif -%}
{%- for message in messages -%}
  {%- if message.role == 'tool' -%}
    {{- '<|im_start|>user\n<tool_response>\n' + message.content -}}
    {{- '\n</tool_response><|im_end|>\n' -}}
  {%- elif not (loop.first and has_system) -%}
    {{- '<|im_start|>' + message.role + '\n' -}}
    {%- if message.content -%}{{- message.content -}}{%- endif -%}
    {%- if message.tool_calls -%}
      {%- for call in message.tool_calls -%}
        {%- if message.content or not loop.first -%}{{- '\n' -}}{%- endif -%}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
        {{- call.function.arguments | tojson -}}
        {{- '}\n</tool_call>' -}}
      {%- endfor -%}
    {%- endif -%}
    {{- '<|im_end|>\n' -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\n' -}}{%- endif -%}
"""


def with_tools(template: str) -> str:
    """Extend a ChatML template. A conversation without tools is rendered just as before."""
    return (
        "{%- if tools or messages | selectattr('tool_calls') | list -%}"
        f"{CHATML_WITH_TOOLS}{{%- else %}}{template.removesuffix(chr(10))}{{% endif %}}"
    )
