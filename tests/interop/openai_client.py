"""Asks the API server through the openai package. The model answers with all that the user has said."""

import unittest

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessageParam
from openai.types.responses import Response

MODEL = "hermes-agent"
client = openai.OpenAI()


def says(text: str) -> list[ChatCompletionMessageParam]:
    return [{"role": "user", "content": text}]


class Chat(unittest.TestCase):
    def test_models(self) -> None:
        self.assertEqual([model.id for model in client.models.list()], [MODEL])

    def test_whole(self) -> None:
        history: list[ChatCompletionMessageParam] = [*says("One"), {"role": "assistant", "content": "Yes"}]
        completion = client.chat.completions.create(model=MODEL, messages=history + says("Two"))
        # The client itself lets a missing field pass.
        ChatCompletion.model_validate(completion.to_dict())
        self.assertEqual(completion.choices[0].message.content, "One + Two")

    def test_streamed_with_a_tool(self) -> None:
        stream = client.chat.completions.create(
            model=MODEL, messages=says("Look"), stream=True, stream_options={"include_usage": True}
        )
        *chunks, last = [ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in stream]
        self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), "Look")
        self.assertEqual(last.usage and last.usage.total_tokens, 220)

    def test_stream_helper(self) -> None:
        with client.chat.completions.stream(model=MODEL, messages=says("Look")) as stream:
            self.assertEqual(stream.get_final_completion().choices[0].message.content, "Look")


class Responses(unittest.TestCase):
    def test_chained_fetched_and_deleted(self) -> None:
        first = client.responses.create(model=MODEL, input="Look")
        Response.model_validate(first.to_dict())
        second = client.responses.create(model=MODEL, input="Two", previous_response_id=first.id)
        self.assertEqual(client.responses.retrieve(second.id).output_text, "Look + Two")
        client.responses.delete(second.id)
        with self.assertRaises(openai.NotFoundError):
            client.responses.retrieve(second.id)

    def test_streamed_with_a_tool(self) -> None:
        with client.responses.stream(model=MODEL, input="Look") as stream:
            pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
            final = stream.get_final_response()
        self.assertEqual(("".join(pieces), final.output_text), ("Look", "Look"))
        self.assertEqual([item.type for item in final.output], ["function_call", "function_call_output", "message"])


class Errors(unittest.TestCase):
    def test_wrong_key(self) -> None:
        with self.assertRaises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()

    def test_client_tools(self) -> None:
        with self.assertRaises(openai.BadRequestError) as refusal:
            client.chat.completions.create(
                model=MODEL, messages=says("Hello"), tools=[{"type": "function", "function": {"name": "weather"}}]
            )
        self.assertEqual((refusal.exception.code, refusal.exception.param), ("unsupported_parameter", "tools"))

    def test_failed_turns(self) -> None:
        with self.assertRaisesRegex(openai.InternalServerError, "no such model"):
            client.chat.completions.create(model=MODEL, messages=says("Fail"))
        with self.assertRaisesRegex(openai.APIError, "no such model"):
            list(client.chat.completions.create(model=MODEL, messages=says("Fail"), stream=True))
        with self.assertRaisesRegex(openai.InternalServerError, "no such model"):
            client.responses.create(model=MODEL, input="Fail")
        *_, last = client.responses.create(model=MODEL, input="Fail", stream=True)
        self.assertEqual(last.type, "response.failed")


if __name__ == "__main__":
    unittest.main()
