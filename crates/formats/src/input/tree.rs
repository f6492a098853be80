//! A JSON object whose `children` are objects like itself, as deep as the stacks go.

use super::Json;
use crate::error::Result;

pub(crate) struct TreeNode<T> {
    /// The index of an earlier node.
    pub parent: Option<usize>,
    pub value: T,
}

impl Json<'_, '_> {
    /// Appends to `nodes`, which keeps what was read before an error. `member` gets each key but
    /// `children`, and must consume its value.
    pub fn tree<T: Default>(
        &mut self,
        nodes: &mut Vec<TreeNode<T>>,
        mut member: impl FnMut(&mut Self, &str, &mut T) -> Result<()>,
    ) -> Result<()> {
        self.expect(b'{')?;
        let mut current = nodes.len();
        nodes.push(TreeNode { parent: None, value: T::default() });
        loop {
            self.eat(b',')?;
            if self.eat(b'}')? {
                let Some(parent) = nodes[current].parent else { return Ok(()) };
                current = parent;
                self.eat(b',')?;
            } else {
                let key: String = self.value()?;
                self.expect(b':')?;
                if key != "children" {
                    member(self, &key, &mut nodes[current].value)?;
                    continue;
                }
                self.expect(b'[')?;
            }
            // Inside the list of the current node's children.
            if self.eat(b'{')? {
                nodes.push(TreeNode { parent: Some(current), value: T::default() });
                current = nodes.len() - 1;
            } else {
                self.expect(b']')?;
            }
        }
    }
}
