"""A LangGraph agent that falls back from OpenAI to Claude, and checkpoints no reasoning.

The hook takes the graph's `thread_id`, and gives each provider its own state back.
"""

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from replaystate_client import Hook

hook = Hook()
hooked = {"http_client": hook.http_client(), "http_async_client": hook.async_http_client()}


def weather(city: str) -> str:
    """Tells the weather in a city."""
    return "Sunny"


gpt = ChatOpenAI(model="gpt-5.6", use_responses_api=True, store=False, max_retries=0, **hooked)
claude = ChatAnthropic(model="claude-opus-4-8", thinking={"type": "adaptive"}, **hooked)
model = gpt.bind_tools([weather]).with_fallbacks([claude.bind_tools([weather])])


def agent(state):
    answer = model.invoke(state["messages"])
    return {"messages": [AIMessage(answer.text, tool_calls=answer.tool_calls)]}


builder = StateGraph(MessagesState)
builder.add_node(agent).add_node("tools", ToolNode([weather]))
builder.add_edge(START, "agent").add_edge("tools", "agent")
builder.add_conditional_edges("agent", tools_condition)
graph = builder.compile(checkpointer=InMemorySaver())

for question in ("What is the weather in Paris?", "And in Rome?", "And in Oslo?"):
    state = graph.invoke({"messages": question}, {"configurable": {"thread_id": "graph-example"}})
    print(state["messages"][-1].text)
