name: careful-git
version: "1.0"
description: Blocks forced pushes, and teaches the agent what to do instead.

hooks:
  pre_tool_call:
    - command: python3 guard.py
      matcher: terminal
      timeout: 10

commands:
  git-rules:
    command: cat skills/safe-pushes/SKILL.md
    description: Show the rules for pushing
